"""The one summary of a run. Every format takes its verdict, its counts and its lists from here."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from eval_pipeline.errors import counted, some
from eval_pipeline.gate.comparison import CheckSummary, Comparison, Movement
from eval_pipeline.llm.ledger import spend_lines
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.reports import wording
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.wording import Line, Section, listed, number, signed
from eval_pipeline.store.rows import Verdict
from eval_pipeline.suite.locating import with_suite


def metrics_table(comparison: Comparison) -> list[list[str]]:
    """The header, then a row per check. A column with nothing in it is left out."""
    rows = [_cells(check, comparison) for check in comparison.checks]
    columns = [key for key in rows[0] if key == "Mean" or any(row[key] for row in rows)]
    return [[*map(Phrase, columns)], *([row[key] for key in columns] for row in rows)]


def legend(comparison: Comparison, table: list[list[str]]) -> list[str]:
    """What the table's words and brackets mean, as far as it has them."""
    lines: list[str] = []
    if any(_range(check) for check in comparison.checks if check.wins + check.losses):
        sure = f"{100 * (1 - comparison.alpha):g}"
        lines.append(
            Phrase("In brackets: the change to expect over many such questions, {}% sure.", sure)
        )
    if "Fails on" in table[0] and comparison.samples > 1:
        lines.append(
            Phrase(
                "Fails on: a case that fresh samples show to be broken, or the smallest change "
                "that the gate tells from noise 4 times in 5."
            )
        )
    if "Passing" in table[0] and comparison.samples > 1:
        by_case = all(check.cases for check in comparison.checks)
        lines.append(
            Phrase("Passing: the cases of which no sample fails.")
            if by_case
            else Phrase("Passing, Skipped and Errors count samples.")
        )
    return lines


def _cells(check: CheckSummary, comparison: Comparison) -> dict[str, str]:
    keys = "passed", "scored", "skipped", "errors"
    passed, scored, skipped, errors = ((check.cases or vars(check))[key] for key in keys)
    return {
        "Check": check.name,
        "Mean": amount(check.value, check),
        "Baseline": "" if check.baseline is None else amount(check.baseline, check),
        "Change": change(check),
        "Better/same/worse": f"{check.wins}/{check.ties}/{check.losses}" if check.compared else "",
        "Fails on": _detects(check, comparison.samples),
        "Passing": "" if check.passed is None else f"{passed:,}/{scored:,}",
        "Skipped": f"{skipped:,}" if skipped else "",
        "Errors": f"{errors:,}" if errors else "",
    }


def amount(value: float | None, check: CheckSummary) -> str:
    forms = {"usd": "${}", "ms": "{} ms"} if value is not None else {}
    return forms.get(check.unit or "", "{}").format(number(value))


def change(check: CheckSummary) -> str:
    if check.delta is None or not (check.wins + check.losses or check.delta):
        return "" if check.delta is None else "0"
    return signed(check.delta) + _range(check)


def _range(check: CheckSummary) -> str:
    """It is cut to what the check can score."""
    if check.interval is None or check.baseline is None:
        return ""
    low, high = max(check.interval[0], -check.baseline), check.interval[1]
    high = high if check.unit else min(high, 1 - check.baseline)
    ends = (signed(end) if check.unit else f"{round(end, 2) + 0:+.2f}" for end in (low, high))
    return Phrase(" ({} to {})", *(end if float(end) else "0" for end in ends))


def _detects(check: CheckSummary, samples: int) -> str:
    if not check.compared or check.gate == "off":
        return ""
    is_exact = samples == 1 or check.steady
    limit = None if check.detectable is None else _limit(check.detectable, check)
    if check.gate != "mean":
        return joined(", ", [Phrase("any case"), None if is_exact else limit])
    if is_exact or check.statistic != "mean":
        return limit or ""
    if check.unit or check.allowed in (None, check.detectable):
        return limit or Phrase("nothing")
    broken = Phrase("{} by broken cases", _limit(check.allowed or 0, check))
    return joined(", ", [limit, broken])


def _limit(size: float, check: CheckSummary) -> str:
    told = amount(size, check) if check.unit else f"{size:.2g}"
    return Phrase("rise > {}", told) if check.lower_is_better else Phrase("drop > {}", told)


class Counts(NamedTuple):
    """All but the regressions are of cases."""

    cases: int
    regressions: int
    fell: int
    """They score lower, and have no regression of their own."""
    errored: int
    flaky: int
    known_failures: int


class Summary(NamedTuple):
    verdict: Verdict
    finding: str
    caveats: list[str]
    """What must be read with the finding. They hold only numbers and names."""
    title: str
    counts: Counts
    table: list[list[str]]
    legend: list[str]
    sections: dict[str, Section]
    """Those that have anything to say."""

    @classmethod
    def of(
        cls, result: Result, most: int = wording.MOST_LINES, translate: Callable[[str], str] = str
    ) -> "Summary":
        """Each list is cut short at `most`. A sentence that holds a command is also translated."""

        def spelled(text: str) -> str:
            has_command = with_suite(text, result.run.suite_file) != text
            return with_suite(translate(text), result.run.suite_file) if has_command else text

        found, table = result.comparison, metrics_table(result.comparison)
        told = (
            spelled(_finding(found, result.is_baseline)),
            [*map(spelled, (*_caveats(found), *_promotions(result)))],
            wording.title(result),
        )
        sections = {key: each for key, each in _sections(result, most).items() if each.lines}
        for key in sections.keys() & {"unjudged", "notes"}:
            sections[key].lines[:] = (e._replace(text=spelled(e.text)) for e in sections[key].lines)
        return cls(found.verdict, *told, _counts(found), table, legend(found, table), sections)

    @property
    def headline(self) -> str:
        return joined(" ", [self.finding, *self.caveats])

    @property
    def tally(self) -> str:
        counts = self.counts
        first = counted(counts.cases, "case"), counted(counts.regressions, "regression")
        others = (
            (Phrase("{} fell", f"{counts.fell:,}"), counts.fell),
            (Phrase("{} errored", f"{counts.errored:,}"), counts.errored),
            (Phrase("{} flaky", f"{counts.flaky:,}"), counts.flaky),
            (Phrase("{} known to fail", f"{counts.known_failures:,}"), counts.known_failures),
        )
        return joined(" · ", [*first, *(told for told, count in others if count)])


def headline(found: Comparison) -> str:
    """For those who have only the comparison."""
    return joined(" ", [_finding(found, False), *_caveats(found)])


def _finding(found: Comparison, is_baseline: bool) -> str:
    if found.regressions:
        by_check = Counter(regression.check_name for regression in found.regressions)
        regressions = counted(by_check.total(), "regression")
        return Phrase("Regressed: {} in {}.", regressions, ", ".join(by_check))
    if found.unjudged:
        return Phrase("Unjudged: some of this run could not be judged, so it is not a pass.")
    if found.baseline_run_id:
        return Phrase("Pass: no regression against {}.", found.against or Phrase("the baseline"))
    if found.partial or is_baseline:
        return Phrase("Pass, but there was no baseline to compare with.")
    return Phrase("Pass, but with no baseline to compare with. `eval-pipeline promote` sets one.")


def _promotions(result: Result) -> Iterator[str]:
    if result.is_baseline:
        yield Phrase("This run is now the baseline.")
    if ids := result.accepted:
        left = counted(result.left, "regression")
        yield Phrase("Accepted since: {}, which leaves {}.", some(ids), left)


def _caveats(found: Comparison) -> Iterator[str]:
    if found.verdict != "pass" and not found.baseline_run_id:
        yield Phrase("There was no baseline, so nothing was compared.")
    yield from found.caveats
    if errored := len({*found.errored} - {*found.known_failures}):
        cases = counted(errored, "case")
        if found.unjudged or found.against:
            yield Phrase("Errored: {}.", cases)
        else:
            yield Phrase("Errored: {}, which gate.max_errors tolerates.", cases)
    if flaky := _flaky(found):
        yield Phrase("Flaky, and not counted: {}.", counted(len(flaky), "case"))
    if found.verdict == "pass":
        yield from _why_falls_pass(found)


def _why_falls_pass(found: Comparison) -> Iterator[str]:
    off, fallen = {check.name for check in found.checks if check.gate == "off"}, _fallen(found)
    ungated = sum(all(move.check_name in off for move in own) for own in fallen.values())
    if gated := len(fallen) - ungated:
        if found.samples == 1:
            yield Phrase("Fell, but within the tolerance: {}.", counted(gated, "case"))
        else:
            yield Phrase("Fell, but within noise or the tolerance: {}.", counted(gated, "case"))
    if ungated:
        yield Phrase("Fell in a check whose gate is off: {}.", counted(ungated, "case"))


def _flaky(found: Comparison) -> set[str]:
    flaky = {suspect.case_id for suspect in found.suspects if suspect.outcome == "flaky"}
    return flaky - {row.case_id for row in found.regressions}


def _other_falls(found: Comparison) -> dict[str, list[Movement]]:
    """By case: those that are neither a regression nor flaky."""
    told = {row.key for row in found.regressions}
    told |= {suspect.key for suspect in found.suspects if suspect.outcome == "flaky"}
    falls: dict[str, list[Movement]] = {}
    for move in (move for move in found.moved if move.gain < 0 and move.key not in told):
        falls.setdefault(move.case_id, []).append(move)
    return falls


def _fallen(found: Comparison) -> dict[str, list[Movement]]:
    """Of the cases that no other count has."""
    told = {*(row.case_id for row in found.regressions), *_flaky(found), *found.known_failures}
    return {id: falls for id, falls in _other_falls(found).items() if id not in told}


def _counts(found: Comparison) -> Counts:
    lists = found.regressions, _fallen(found), found.errored, _flaky(found), found.known_failures
    return Counts(found.cases, *map(len, lists))


def _sections(result: Result, most: int) -> dict[str, Section]:
    found, causes = result.comparison, wording.cause_lines(result)
    flaky = [suspect for suspect in found.suspects if suspect.outcome == "flaky"]
    again = Phrase("Passing again: remove known_failure and promote them, so that they gate")
    tags, fallen = wording.moved_tags(found), [*_fallen(found).values()]
    return {
        "regressions": listed(
            Phrase("Regressions"), found.regressions, wording.regression_line, most
        ),
        "causes": Section(Phrase("Top causes"), causes),
        "stale": listed(Phrase("Stale labels"), result.stale_labels, wording.stale_line, most),
        "unjudged": listed(Phrase("Could not be judged"), found.unjudged, Line, most),
        "flaky": listed(Phrase("Flaky, and not counted"), flaky, wording.flaky_line, most),
        "again": listed(again, found.passing_again, wording.case_line, most),
        "tags": listed(Phrase("Tags that moved"), tags, wording.tag_line, most),
        "fallen": listed(Phrase("Other cases that got worse"), fallen, wording.fallen_line, most),
        "changes": listed(Phrase("Inputs that changed"), result.changes, wording.change_line, most),
        "spend": listed(Phrase("Spent"), spend_lines(result.spend), Line, most),
        "notes": listed(Phrase("Notes"), [*_notes(result, bool(causes))], Line, most),
    }


def _notes(result: Result, has_causes: bool) -> Iterator[str]:
    found = result.comparison
    yield from found.notes
    if has_causes and result.explanation:
        yield from result.explanation.notes
    if found.moved and not result.changes and (found.samples == 1 or found.regressions):
        yield Phrase("No recorded input changed, so suspect noise, or drift behind the target.")
    if partly := [c.name for c in found.checks if 0 < c.compared * found.samples < c.scored]:
        yield Phrase("Baseline and Change cover only the cases in both runs: {}.", some(partly))
