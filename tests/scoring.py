"""Scoring one answer, without a pipeline round it."""

from eval_pipeline.checks.base import Attempt
from eval_pipeline.checks.catalogue import parse_check
from eval_pipeline.checks.scoring import score_one
from eval_pipeline.datasets.cases import Case
from eval_pipeline.judges.offline import OfflineJudge
from eval_pipeline.targets.rows import Retrieval


def score(check, answer="", retrieved=(), documents=None, **labels):
    documents = documents or {}
    hits = [
        Retrieval("case", 0, rank, id, text=documents.get(id))
        for rank, id in enumerate(retrieved, 1)
    ]
    case = Case(id="case", question="What is the answer?", **labels)
    return score_one(parse_check(check), Attempt(case, answer, hits, documents, OfflineJudge()))
