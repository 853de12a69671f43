"""Checks, one module per family. Each check's class is public here, as `checks.Recall`."""

from typing import TYPE_CHECKING

# isort: off
if TYPE_CHECKING:
    from eval_pipeline.checks.answers import (
        RequiredFacts as RequiredFacts,
        AnswerGiven as AnswerGiven,
        Abstention as Abstention,
        ContextGrounding as ContextGrounding,
        UnsupportedNumbers as UnsupportedNumbers,
        TaskSuccess as TaskSuccess,
        ClaimSupport as ClaimSupport,
    )
    from eval_pipeline.checks.citations import (
        CitationPrecision as CitationPrecision,
        CitationRecall as CitationRecall,
        CitationF1 as CitationF1,
        CitationsExist as CitationsExist,
    )
    from eval_pipeline.checks.composite import Overall as Overall, Classifier as Classifier
    from eval_pipeline.checks.context import (
        ContextPrecision as ContextPrecision,
        ContextRecall as ContextRecall,
        ContextSufficiency as ContextSufficiency,
        ContextDuplication as ContextDuplication,
        ContextFreshness as ContextFreshness,
        ContextBudget as ContextBudget,
    )
    from eval_pipeline.checks.evidence import (
        TokenRecall as TokenRecall,
        TokenPrecision as TokenPrecision,
        TokenIou as TokenIou,
        CompleteEvidenceRecall as CompleteEvidenceRecall,
    )
    from eval_pipeline.checks.faithfulness import Faithfulness as Faithfulness
    from eval_pipeline.checks.graded import (
        Correctness as Correctness,
        AnswerRelevance as AnswerRelevance,
        LlmRubric as LlmRubric,
        NoWorse as NoWorse,
    )
    from eval_pipeline.checks.index import (
        ChunkCoverage as ChunkCoverage,
        EvidenceCompleteness as EvidenceCompleteness,
        IndexCoverage as IndexCoverage,
    )
    from eval_pipeline.checks.likeness import (
        Equals as Equals,
        Levenshtein as Levenshtein,
        ExactMatch as ExactMatch,
        AnswerPrecision as AnswerPrecision,
        AnswerRecall as AnswerRecall,
        AnswerF1 as AnswerF1,
        RougeL as RougeL,
    )
    from eval_pipeline.checks.permissions import ForbiddenSources as ForbiddenSources
    from eval_pipeline.checks.privacy import PiiAbsent as PiiAbsent
    from eval_pipeline.checks.ranking import (
        Precision as Precision,
        Recall as Recall,
        F1 as F1,
        SourcePrecision as SourcePrecision,
        Hit as Hit,
        ReciprocalRank as ReciprocalRank,
        Ndcg as Ndcg,
        AveragePrecision as AveragePrecision,
        RerankGain as RerankGain,
    )
    from eval_pipeline.checks.strings import (
        Regex as Regex,
        Contains as Contains,
        NotContains as NotContains,
        Affix as Affix,
        Length as Length,
    )
    from eval_pipeline.checks.structure import IsJson as IsJson, JsonSchema as JsonSchema
    from eval_pipeline.checks.tools import (
        ToolsCalled as ToolsCalled,
        ToolsNotCalled as ToolsNotCalled,
        ToolCallBudget as ToolCallBudget,
        ToolCalledWith as ToolCalledWith,
    )
    from eval_pipeline.checks.usage import (
        CostBudget as CostBudget,
        TokenBudget as TokenBudget,
        LatencyBudget as LatencyBudget,
        CostCheck as CostCheck,
        Tokens as Tokens,
        Latency as Latency,
    )
else:

    def _classes() -> dict[str, type]:
        from eval_pipeline.checks.catalogue import check_types

        return {model.__name__: model for name, model in check_types().items() if name != "python"}

    def __dir__() -> list[str]:
        return [*_classes()]

    def __getattr__(name: str) -> type:
        # Python also asks here for a submodule that is not imported yet.
        if not name[:1].isupper() or name not in _classes():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _classes()[name]
