"""Retrieved chunks to answers, through LlamaIndex's prompt template and response synthesizer."""

from llama_index.core import PromptTemplate, get_response_synthesizer
from llama_index.core.response_synthesizers import ResponseMode
from llama_index.core.schema import NodeWithScore

from eval_pipeline.datasets.cases import Case
from eval_pipeline.targets.asking import ask_all
from eval_pipeline.targets.code import Code
from eval_pipeline.targets.engine.models import engine_model
from eval_pipeline.targets.engine.nodes import node
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.replies import Answer, Retrieval, by_case
from eval_pipeline.text.refusals import REFUSAL


def answer(
    cases: list[Case],
    retrievals: list[Retrieval],
    prompt: str,
    options: EngineOptions,
    concurrency: int,
) -> list[Answer]:
    synthesizer = get_response_synthesizer(
        llm=engine_model(options.llm),
        text_qa_template=PromptTemplate(prompt),
        response_mode=ResponseMode.COMPACT,
    )
    retrieved = by_case(retrievals)

    def ask(case: Case) -> str:
        nodes = [
            NodeWithScore(node=node(hit.chunk_id or "", hit.source_id, hit.text or ""))
            for hit in retrieved.get((case.id, 0), [])
        ]
        # With no nodes the synthesizer calls no model, and gives the words "Empty Response".
        return str(synthesizer.synthesize(case.question, nodes)) if nodes else REFUSAL

    # The extractive model waits for nothing, so threads would only inflate its latencies.
    return ask_all(cases, ask, concurrency if isinstance(options.llm, Code) else 1)
