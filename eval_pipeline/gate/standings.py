"""Several runs beside the present suite's, and which of them, if any, is shown to be better."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from eval_pipeline.checks.rows import CheckDefinition, grouped, mean, values
from eval_pipeline.errors import InputError, choices, counted
from eval_pipeline.gate.alignment import Alignment
from eval_pipeline.gate.best_of import Lead, leads
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.noise import clusters_of
from eval_pipeline.gate.verdict import compare
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Regression
from eval_pipeline.store.tables import ANSWERS, CHECKS, SCORES
from eval_pipeline.suite.settings import Settings


@dataclass(eq=False)
class Candidate:
    settings: Settings
    record: Record | None = None
    reason: str | None = None
    """Why it has no run, or cannot win."""
    differs_in: Sequence[str] = ()
    """The other inputs in which it is unlike the present suite."""
    comparison: Comparison | None = None
    """With the present suite."""
    gain: float = 0.0
    """In the mean of the check that chooses. A case that it left unscored counts as the worst."""
    lead: Lead | None = None

    @property
    def run_id(self) -> str | None:
        return self.record.run.run_id if self.record else None

    @property
    def regressions(self) -> list[Regression]:
        """What the gate would hold against it, with the present suite as the baseline."""
        return self.comparison.regressions if self.comparison else []

    @property
    def cost_usd(self) -> float | None:
        """Of one answer, whether or not this run had it from the cache."""
        rows = self.record[ANSWERS] if self.record else []
        return mean([row.cost_usd for row in rows if row.cost_usd is not None])

    @property
    def latency_ms(self) -> float | None:
        rows = self.record[ANSWERS] if self.record else []
        times = [row.latency_ms for row in rows if row.latency_ms is not None]
        return median(times) if times else None


@dataclass
class Standings:
    present: Candidate
    candidates: list[Candidate]
    by: CheckDefinition
    alpha: float
    cases: int
    """How many of them the choice rests on."""
    experiment: str | None = None
    winner: Candidate | None = None
    alike: list[Candidate] = field(default_factory=list)
    """Those that cannot be told from the winner or, if there is none, from the present suite."""
    shared: Settings = field(default_factory=dict)
    """What `--set` changed for them all."""
    notes: list[str] = field(default_factory=list)
    is_cut_short: bool = False

    @property
    def leader(self) -> Candidate | None:
        ahead = (each for each in self.candidates if each.lead and each.lead.times_the_cases)
        return max(ahead, key=_merit, default=None)

    @property
    def cases_to_tell(self) -> int | None:
        """To two figures, for the leader."""
        leader = None if self.winner else self.leader
        if not (leader and leader.lead and leader.lead.times_the_cases):
            return None
        needed = self.cases * leader.lead.times_the_cases
        step = 10 ** max(int(math.log10(needed)) - 1, 0)
        return int(math.ceil(needed / step) * step)

    @property
    def is_whole(self) -> bool:
        """Whether every run that was made could be judged, and some candidate has one."""
        made = [each for each in self.candidates if each.record]
        unjudged = any(each.reason for each in (self.present, *made))
        return bool(made) and not (self.is_cut_short or unjudged)


def check_to_choose_by(checks: Sequence[CheckDefinition], name: str | None) -> CheckDefinition:
    means = [check for check in checks if check.statistic == "mean"]
    if name is None and means:
        return min(means, key=lambda check: (bool(check.unit), check.gate == "off"))
    if found := next((check for check in means if check.check_name == name), None):
        return found
    if name is None or name in (check.check_name for check in checks):
        raise InputError("--by: a winner is chosen by a check that is a mean over cases.")
    known = [check.check_name for check in means]
    raise InputError(f'--by: there is no check "{name}".{choices(name, known)}')


def standings(present: Candidate, candidates: list[Candidate], by: str | None) -> Standings:
    """It fills in each candidate's findings."""
    assert present.record is not None
    control = present.record
    # A baseline has no rules, and its checks are sorted by name and not as the suite lists them.
    ruling = next((c.record for c in candidates if c.record), control)
    order = {each.check_name: at for at, each in enumerate(ruling[CHECKS])}
    listed = sorted(control[CHECKS], key=lambda each: order.get(each.check_name, len(order)))
    check = check_to_choose_by(listed, by)
    alpha, tolerated = ruling.run.level, ruling.run.max_errors or 0
    scores = {present: _scores(control, check)}
    present.comparison = compare(control, None)
    present.reason = present.reason or _errors(present.comparison, tolerated)
    for each in (each for each in candidates if each.record):
        assert each.record is not None
        each.comparison = compare(each.record, control)
        unfit = _unlike(each.record, control, check) or _errors(each.comparison, tolerated)
        each.reason = each.reason or unfit
        if not each.reason:
            scores[each] = _scores(each.record, check)
    found = Standings(present, candidates, check, alpha, len(scores[present]))
    fit = [each for each in candidates if each in scores and each.record is not control]
    if present.reason or not (fit and scores[present]):
        return found
    every = [score for own in scores.values() for score in own.values()]
    worst = max(1.0 * (not check.unit), *every) if check.lower_is_better else min(0.0, *every)
    filled = {c: {id: scores[c].get(id, worst) for id in scores[present]} for c in scores}
    clusters = clusters_of(ruling)

    def against(other: Candidate) -> tuple[list[Lead], list[float]]:
        gains = [_gains(filled[each], filled[other], check.sign, clusters) for each in fit]
        return leads(gains, alpha), [math.fsum(own) / found.cases for own in gains]

    for each, lead, gain in zip(fit, *against(present), strict=True):
        each.lead, each.gain = lead, gain
    shown = [each for each in fit if each.lead and each.lead.p_ahead <= alpha]
    found.winner = max(shown, key=_merit, default=None)
    tested = zip(fit, against(found.winner or present)[0], strict=True)
    close = [c for c, lead in tested if lead.p_behind > alpha and c is not found.winner]
    found.alike = sorted(close, key=_merit, reverse=True)
    return found


def _merit(candidate: Candidate) -> tuple[float, int, float]:
    """Of two that are as good, the one with fewer regressions wins, and else the cheaper.

    A cost that is not known is no reason to win.
    """
    cost = math.inf if candidate.cost_usd is None else candidate.cost_usd
    return round(candidate.gain, 9), -len(candidate.regressions), -cost


def _scores(record: Record, check: CheckDefinition) -> dict[str, float]:
    rows = grouped(row for row in record[SCORES] if row.check_name == check.check_name)
    means = ((id, mean(values(own))) for id, own in rows[check.check_name].items())
    return {id: score for id, score in means if score is not None}


def _errors(found: Comparison, tolerated: int) -> str | None:
    errored = len({*found.errored} - {*found.known_failures})
    return f"{counted(errored, 'case')} errored." if errored > tolerated else None


def _unlike(record: Record, control: Record, check: CheckDefinition) -> str | None:
    aligned, name = Alignment(record, control), check.check_name
    if name not in aligned.checks or aligned.checks[name].identity != check.identity:
        return f"It does not measure {name} as the present suite does."
    if other := [
        id for id in _scores(control, check) if aligned.cases.get(id) not in ("same", "outdated")
    ]:
        return f"It lacks {counted(len(other), 'case')} of the present suite, or their labels."
    return None


def _gains(
    own: Mapping[str, float], other: Mapping[str, float], sign: int, clusters: Mapping[str, str]
) -> list[float]:
    sums: dict[object, float] = defaultdict(float)
    for id, score in other.items():
        sums[clusters.get(id) or (id,)] += (own[id] - score) * sign
    return [*sums.values()]
