"""Retrieved chunks to answers, through LlamaIndex's prompt template and response synthesizer."""

from llama_index.core import PromptTemplate, get_response_synthesizer
from llama_index.core.response_synthesizers import ResponseMode
from llama_index.core.schema import NodeWithScore, TextNode

from eval_pipeline.datasets.cases import Case
from eval_pipeline.targets.asking import ask_all
from eval_pipeline.targets.code import Code
from eval_pipeline.targets.engine.models import engine_model
from eval_pipeline.targets.engine.nodes import node
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.replies import Answer, Retrieval, by_case

NO_PASSAGES = "(No sources were found.)"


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
    nothing = [NodeWithScore(node=TextNode(text=NO_PASSAGES))]

    def ask(case: Case) -> str:
        nodes = [
            NodeWithScore(node=node(hit.chunk_id or "", hit.source_id, hit.text or ""))
            for hit in retrieved.get((case.id, 0), [])
        ]
        # With no nodes the synthesizer would not ask the model, whose refusal is under test.
        return str(synthesizer.synthesize(case.question, nodes or nothing))

    # The extractive model waits for nothing, so threads would only inflate its latencies.
    return ask_all(cases, ask, concurrency if isinstance(options.llm, Code) else 1)
