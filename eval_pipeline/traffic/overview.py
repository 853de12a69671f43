"""All that `traffic` does: it reads what is new, scores it, and finds the alerts and the gaps."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from functools import cache
from itertools import islice
from typing import NamedTuple

from eval_pipeline import notices
from eval_pipeline.checks.rows import CheckDefinition
from eval_pipeline.datasets.case_files import read_cases
from eval_pipeline.datasets.corpus import read_corpus
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.source_names import Corpus
from eval_pipeline.errors import InputError
from eval_pipeline.llm.ledger import Role, Spend, spend_by_role
from eval_pipeline.store.store import Store
from eval_pipeline.store.traffic import day_folders
from eval_pipeline.suite.model import Suite
from eval_pipeline.traffic.alerts import EARLIER_DAYS, Alert, find_alerts
from eval_pipeline.traffic.changes import changes_on
from eval_pipeline.traffic.days import Day
from eval_pipeline.traffic.gaps import Gaps, find_gaps
from eval_pipeline.traffic.intake import Intake, take_in
from eval_pipeline.traffic.scoring import Scorer
from eval_pipeline.traffic.sources import Source
from eval_pipeline.traffic.turns import stored_turns

RECENT_DAYS = 7
"""An alert stands for so many days of traffic, unless a time is asked for."""
MOST_FOR_GAPS = 20_000
"""Gaps are sought in so many of the newest turns, so that memory does not grow with the history."""


class Overview(NamedTuple):
    suite: str
    intake: Intake
    days: list[Day]
    checks: list[CheckDefinition]
    every_alert: list[Alert]
    alerts: list[Alert]
    """Those that still stand."""
    spend: dict[Role, Spend]
    gaps: Gaps = Gaps([], [])
    notes: Sequence[str] = ()

    @property
    def turns(self) -> int:
        return sum(day.turns for day in self.days)


def catch_up(suite: Suite, documents: Sequence[Document], since: date | None = None) -> Overview:
    """Read and score what is new, and return the days from `since` on, with no gaps."""
    (store := Store(suite.store_path)).create()
    with store.lock("traffic"):
        intake = take_in(suite, store, documents)
        folders, days = day_folders(store, suite.name), list[Day]()
        if intake.damaged and not folders:
            raise InputError("traffic: no record could be read.", *intake.named)
        with Scorer(suite, store, documents, intake.answers) as scorer:
            # The newest go first, in case the budget ends.
            for age, folder in enumerate(reversed(folders.values())):
                days.insert(0, scorer.day(folder, judged=age <= EARLIER_DAYS))
            scorer.notice_errors()
            scorer.notice_unscored(days)
    days = [day for day in days if day.turns]
    changes = cache(lambda day: changes_on(day, days, suite))
    found = (a for a in find_alerts(days, scorer.definitions) if not since or a.day >= since)
    every = [alert._replace(changes=changes(alert.since)) for alert in found]
    recent = {day.day for day in days[-RECENT_DAYS:]} | intake.days
    return Overview(
        suite.name,
        intake,
        [day for day in days if not since or day.day >= since],
        scorer.definitions,
        every,
        [alert for alert in every if since or alert.day in recent],
        spend_by_role(scorer.ledger.calls),
    )


def documents_of(suite: Suite) -> list[Document]:
    (store := Store(suite.store_path)).create()
    if not suite.corpus:
        return []
    cache = store.cache(fresh=False)
    return read_corpus(suite.corpus, suite.include, suite.exclude, cache, suite.tables)


def gaps_in(
    suite: Suite, documents: Sequence[Document], first: date | None, last: date | None = None
) -> Gaps:
    try:
        corpus = Corpus(documents, (), suite.whereabouts)
        with notices.collecting():
            cases = read_cases(suite.case_source, suite.qrels, corpus, asked=False).cases
    except InputError as error:
        notices.notice(
            f"The cases cannot be read, so no topic is called unguarded. {error.problems[0]}"
        )
        cases = None
    turns = stored_turns(suite, datetime.combine(first or date.min, time.min, UTC), last)
    found = find_gaps(islice(turns, MOST_FOR_GAPS), documents, cases or ())
    if next(turns, None):
        notices.notice(
            f"The topics are those of {MOST_FOR_GAPS:,} turns, from the newest day back."
        )
    return found._replace(unguarded=[]) if cases is None else found


def overview(suite: Suite, since: date | None = None) -> Overview:
    Source(suite)  # A suite with no traffic gets no store.
    with notices.collecting() as noticed:
        found = catch_up(suite, documents := documents_of(suite), since)
        return found._replace(gaps=gaps_in(suite, documents, since), notes=noticed)
