"""`type: python`: the user's own function or LlamaIndex query engine, in this process."""

import asyncio
import copy
import inspect
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, field_serializer, model_validator
from pydantic_core import from_json, to_json

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.files.text import MAX_PROMPT_BYTES, read_text
from eval_pipeline.messages.errors import InputError, some
from eval_pipeline.options import InputPath, problem_at
from eval_pipeline.runtime.calls import CallError, timed_out
from eval_pipeline.runtime.redaction import masked
from eval_pipeline.targets.base import Ask, Target
from eval_pipeline.targets.code import Code, CodeOption, Modules
from eval_pipeline.targets.reply import Reply
from eval_pipeline.targets.setup import Setup


@dataclass(frozen=True)
class BuildInputs:
    """What a `build` function is given."""

    documents: list[Document]
    prompt: str | None
    settings: dict[str, Any]


class PythonTarget(Target):
    type: Literal["python"] = "python"
    call: CodeOption | None = None
    build: CodeOption | None = None
    prompt: InputPath | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict, alias="settings")

    system_keys: ClassVar[Sequence[str]] = ("type", "call", "build")

    @model_validator(mode="after")
    def _call_or_build(self) -> Self:
        if (self.call is None) == (self.build is None):
            raise ValueError("give either call or build, such as call: app.py:answer")
        for key, value in (("prompt", self.prompt), ("settings", self.options)):
            if self.call and value:
                raise problem_at(
                    key,
                    "only a build function is given this. To track a file, list it under files.",
                )
        return self

    @field_serializer("options")
    def _without_secrets(self, options: dict[str, JsonValue]) -> Any:
        return masked(options)

    def secrets(self) -> list[str]:
        found: list[str] = []
        masked(self.options, found)
        return found

    def load_secrets(self, modules: Modules) -> None:
        for code in filter(None, (self.call, self.build)):
            with modules.loaded(code):
                pass

    def settings(self, folder: Path) -> dict[str, Any]:
        values = super().settings(folder)
        own = values.pop("settings")
        return values | {f"settings.{key}": value for key, value in own.items()}

    @property
    def replayable(self) -> bool:
        return self.build is not None

    @property
    def takes_prompt(self) -> bool:
        return self.prompt is not None

    def read_prompt(self) -> str | None:
        return read_text(self.prompt, MAX_PROMPT_BYTES) if self.prompt else None

    @contextmanager
    def open(self, setup: Setup) -> Iterator[Ask]:
        code = self.call or self.build
        assert code is not None
        with setup.modules.loaded(code) as system, _event_loop() as wait_for:
            if self.build:
                inputs = BuildInputs(
                    list(setup.documents), setup.prompt, copy.deepcopy(self.options)
                )
                with setup.modules.blamed():
                    system = system(inputs)
                    system = wait_for(system, None) if inspect.isawaitable(system) else system
            call = _caller(system, code, built=bool(self.build))

            def ask(case: Case) -> Reply:
                if isinstance(value := call(case), str):
                    return _reply(value)
                if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
                    value = wait_for(_awaited(value), self.timeout)
                return _reply(value)

            yield ask


@contextmanager
def _event_loop() -> Iterator[Callable[[Awaitable[Any], float | None], Any]]:
    """One loop for the whole run, since an async client belongs to the loop that first used it."""
    loop = asyncio.new_event_loop()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):  # On leaving, it cancels what is left.
            loop.run_forever()

    async def limited(work: Awaitable[Any], seconds: float | None) -> Any:
        try:
            async with asyncio.timeout(seconds) as limit:
                return await work
        except TimeoutError:
            if limit.expired():
                raise timed_out(seconds or 0) from None
            raise
        except SystemExit as error:  # It would stop the loop under every other case.
            raise RuntimeError(f"SystemExit: {error}") from error

    threading.Thread(target=run, name="eval-pipeline-loop", daemon=True).start()
    try:
        yield lambda work, seconds: asyncio.run_coroutine_threadsafe(
            limited(work, seconds), loop
        ).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)


def _caller(system: Any, code: Code, *, built: bool) -> Callable[[Case], Any]:
    subject = f"what {code} returns" if built else str(code)
    if inspect.isclass(system):
        raise InputError(f"{subject} is a class. Name an instance of it, or a function.")
    if callable(getattr(system, "query", None)):
        return lambda case: system.query(case.question)
    if not callable(system) and callable(getattr(system, "retrieve", None)):
        return lambda case: {"retrieved": system.retrieve(case.question)}
    if not callable(system):
        hint = " Use its as_query_engine()." if hasattr(system, "as_query_engine") else ""
        raise InputError(
            f"{subject} must be a function or a query engine; found {type(system).__name__}.{hint}"
        )
    try:
        signature = inspect.signature(system)
    except ValueError:  # A function written in C may not tell.
        return lambda case: system(case.question)
    extra = [name for name in ("vars", "case_id") if name in signature.parameters]
    try:
        signature.bind("question", **dict.fromkeys(extra))
    except TypeError as error:
        raise InputError(
            f"{subject} must take the question as its one argument ({error}). "
            "A function that makes the system goes under build."
        ) from error

    def call(case: Case) -> Any:
        keywords = {
            name: from_json(to_json(case.vars)) if name == "vars" else case.id for name in extra
        }
        return system(case.question, **keywords)

    return call


async def _awaited(value: Any) -> Any:
    value = await value if inspect.isawaitable(value) else value
    if isinstance(value, AsyncIterator):
        return "".join([piece async for piece in value])
    # A chat engine's stream has both kinds of generator, and only one of them is fed.
    if hasattr(value, "async_response_gen") and getattr(value, "achat_stream", True):
        streamed = "".join([piece async for piece in value.async_response_gen()])
        return {"answer": streamed.strip(), "retrieved": value.source_nodes}
    return value


def _reply(value: Any) -> Reply:
    if isinstance(value, str | Iterator):
        return Reply.of({"answer": value if isinstance(value, str) else "".join(value)})
    if hasattr(value, "source_nodes"):
        if getattr(value, "chat_stream", None):
            deque(value.response_gen, maxlen=0)  # Until it is read, its text is what came so far.
        return Reply.of({"answer": str(value), "retrieved": value.source_nodes})
    if not isinstance(value, Mapping):
        raise CallError(
            f"it returned {type(value).__name__}. Return a string, a LlamaIndex response, or "
            '{"answer": ..., "retrieved": [...]}.'
        )
    if "retrieved" not in value and "sources" in value:
        value = {**value, "retrieved": value["sources"]}
    only_retrieves = "answer" not in value and "retrieved" in value
    if value.get("answer") is None and not only_retrieves:
        raise CallError(
            f'it returned no "answer"; its keys are {some([str(k) for k in value], 10)}.'
        )
    return Reply.of(value)
