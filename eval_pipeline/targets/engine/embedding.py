"""The engine's embedding, whichever kind it is, with all that its cached vectors are keyed on."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from importlib import metadata
from typing import TYPE_CHECKING, Any

from eval_pipeline.datasets.inputs import DEPENDENCY, FILE, OUR_VERSION
from eval_pipeline.files.cache import Cache
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.messages.errors import InputError
from eval_pipeline.runtime.packages import with_requirements
from eval_pipeline.targets.code import Code, Modules
from eval_pipeline.targets.engine.choices import OnnxOptions
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.engine.recipes import HASH, ONNX
from eval_pipeline.targets.engine.vectors import Embedder

if TYPE_CHECKING:
    from llama_index.core.embeddings import BaseEmbedding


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
            used = (row[:2] for row in inputs if row[0].startswith((FILE, DEPENDENCY)))
            declared = [row for row in used if row[0] != OUR_VERSION]
            own = [choice.name, model.model_name, _packages_of(type(model).__module__), declared]
            known = _with_modules(own, modules, cache)
            yield Embedder(lambda: model, known, modules.placed, modules.noting_data)
    elif choice == "hash":
        identity = [options.min_word_length, HASH.fingerprint()]
        yield Embedder(partial(_hash, options.min_word_length), lambda: identity, modules.placed)
    else:
        from eval_pipeline.targets.engine.model_files import ModelFiles

        settings = choice.model_dump(exclude={"model", "revision"})
        identity = [ModelFiles.of(choice).hash, settings, ONNX.fingerprint()]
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


@lru_cache
def _packages_of(module: str) -> dict[str, str]:
    return with_requirements(metadata.packages_distributions().get(module.partition(".")[0], []))
