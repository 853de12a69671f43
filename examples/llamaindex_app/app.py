"""A LlamaIndex app that knows nothing of eval-pipeline."""

from pathlib import Path

from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.node_parser import TokenTextSplitter
from models import BestLine, WordCounts

HANDBOOK = Path(__file__).parents[2] / "corpus"

index = VectorStoreIndex.from_documents(
    SimpleDirectoryReader(HANDBOOK).load_data(),
    transformations=[TokenTextSplitter(chunk_size=512, chunk_overlap=0)],
    embed_model=WordCounts(),
)
engine = index.as_query_engine(llm=BestLine(), similarity_top_k=3)
