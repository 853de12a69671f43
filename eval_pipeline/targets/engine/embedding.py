"""The engine's embedding, whichever kind it is, with all that its cached vectors are keyed on."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import metadata
from typing import TYPE_CHECKING, Any

import numpy as np

from eval_pipeline.datasets.inputs import DEPENDENCY, FILE
from eval_pipeline.files.cache import Cache
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.messages.errors import InputError
from eval_pipeline.runtime.packages import with_requirements
from eval_pipeline.targets.code import Code, Modules
from eval_pipeline.targets.engine.choices import OnnxOptions
from eval_pipeline.targets.engine.options import ONNX_PACKAGES, EngineOptions

if TYPE_CHECKING:
    from llama_index.core.embeddings import BaseEmbedding


@dataclass
class Embedder:
    load: Callable[[], "BaseEmbedding"]
    identity: Callable[[], object]
    """It may grow as the model is used, so a key is worked out anew for what has been computed."""
    describe: Callable[[BaseException], str]
    watched: Callable[[], AbstractContextManager[None]] = nullcontext

    @cached_property
    def model(self) -> "BaseEmbedding":
        """It is not loaded for a run that finds all its vectors in the cache."""
        return self.load()

    def texts(self, texts: list[str]) -> bytes:
        return self._packed(partial(self.model.get_text_embedding_batch, texts), len(texts))

    def query(self, question: str) -> bytes:
        return self._packed(lambda: [self.model.get_query_embedding(question)], 1)

    def _packed(self, embed: Callable[[], Any], count: int) -> bytes:
        """Rows of little-endian float32, each of length 1, so that a product is a cosine."""
        try:
            with self.watched():
                vectors = np.asarray(embed(), np.float64)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"target.embedding failed: {self.describe(error)}") from None
        whole = vectors.ndim == 2 and len(vectors) == count and vectors.size
        if not (whole and np.isfinite(vectors).all()):
            raise InputError("target.embedding must give one vector of numbers for each text.")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return bytes((vectors / np.where(lengths, lengths, 1)).astype("<f4").tobytes())


@contextmanager
def embedder(
    options: EngineOptions, modules: Modules, inputs: Sequence[tuple[Any, ...]], cache: Cache
) -> Iterator[Embedder | None]:
    """Own code may use any file or package among the run's `inputs`, so its key holds those."""
    choice = options.embedding
    if not options.uses_vectors:
        yield None
    elif isinstance(choice, Code):
        from llama_index.core.embeddings import BaseEmbedding

        with ExitStack() as stack:
            with modules.noting_data():
                factory = stack.enter_context(modules.loaded(choice))
                with modules.blamed():
                    model = factory()
            if not isinstance(model, BaseEmbedding):
                raise InputError(
                    f"{choice}: must return a LlamaIndex embedding; found {type(model).__name__}."
                )
            declared = [row for row in inputs if row[0].startswith((FILE, DEPENDENCY))]
            own = [choice.name, model.model_name, _packages_of(model), declared]
            known = _with_modules(own, modules, cache)
            yield Embedder(lambda: model, known, modules.placed, modules.noting_data)
    elif choice == "hash":
        shortest = options.min_word_length
        yield Embedder(partial(_hash, shortest), lambda: [choice, shortest], modules.placed)
    else:
        from eval_pipeline.targets.engine.model_files import ModelFiles

        settings = choice.model_dump(exclude={"model", "revision"})
        identity = [ModelFiles.of(choice).hash, settings, with_requirements(ONNX_PACKAGES)]
        yield Embedder(partial(_onnx, choice), lambda: identity, modules.placed)


def _with_modules(own: object, modules: Modules, cache: Cache) -> Callable[[], object]:
    """Code may import or read a file at its first use, and a run from the cache never uses it.

    So the cache also lists the files that earlier runs saw it take.
    """
    key = f"modules/{hash_value(own)}"
    listed: set[str] = set(json.loads(cache.get([key]).get(key, b"[]")))
    modules.assume(listed)

    def identity() -> object:
        hashes = dict(modules.hashes)
        if hashes.keys() - listed:
            listed.update(hashes)
            cache.put({key: json.dumps(sorted(listed)).encode()})
        return [own, hashes]

    return identity


def _hash(shortest: int) -> "BaseEmbedding":
    from eval_pipeline.targets.engine.hash_embedding import HashEmbedding

    return HashEmbedding(min_word_length=shortest)


def _onnx(options: OnnxOptions) -> "BaseEmbedding":
    from eval_pipeline.targets.engine.onnx_embedding import Encoder, OnnxEmbedding

    return OnnxEmbedding(encoder=Encoder(options))


def _packages_of(model: "BaseEmbedding") -> dict[str, str]:
    top = type(model).__module__.partition(".")[0]
    return with_requirements(metadata.packages_distributions().get(top, []))
