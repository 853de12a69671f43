"""Slow drift: falls that were each accepted, and that together are past a check's tolerance."""

from collections.abc import Iterator, Mapping

from eval_pipeline.checks.rows import EPSILON
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.messages.errors import figure
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Slide
from eval_pipeline.store.tables import CHECKS


def slides_after(baseline: Record, found: Comparison, left: Comparison | None) -> dict[str, Slide]:
    """`found` is of the promoted run and the old baseline, and `left` of it and a mixed new one.

    Each step is over the cases that its two runs share, so that new cases are no drift.
    """
    unaccepted = {check.name: check.delta or 0 for check in (left.checks if left else ())}
    run, slides = baseline.parts[0].run, {}
    start = Slide(0, 0, run.run_id, f"{run.started_at:%Y-%m-%d}")
    for check in found.checks:
        step = (check.delta or 0) - unaccepted.get(check.name, 0)
        fall, was = step if check.lower_is_better else -step, baseline.slides.get(check.name, start)
        if was.by + fall > EPSILON:
            steps = was.steps + (fall > EPSILON)
            slides[check.name] = was._replace(by=float(f"{was.by + fall:.10g}"), steps=steps)
    return slides


def past_tolerance(
    slides: Mapping[str, Slide], baseline: Record, candidate: Record, found: Comparison
) -> Iterator[str]:
    """A sentence for each check that slid further with this step."""
    checks = {check.check_name: check for check in candidate[CHECKS]}
    for summary in (each for each in found.checks if each.name in slides.keys() & baseline.slides):
        check, slide = checks[summary.name], slides[summary.name]
        allowed = check.allowance(summary.baseline or 0)
        # The best of several noisy baselines was lucky.
        bar = max(allowed, summary.detectable or 0) if found.samples > 1 else allowed
        is_further = slide.steps > baseline.slides[summary.name].steps
        if is_further and check.gate != "off" and slide.by > bar + EPSILON:
            yield (
                f"{summary.name} has slid by {figure(slide.by)} over {slide.steps} accepted steps "
                f"since {slide.date}, which is past its tolerance of {allowed:.3g}. To see it: "
                f"eval-pipeline compare --against {slide.since[:8]}"
            )
