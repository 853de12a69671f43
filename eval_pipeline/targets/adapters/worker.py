"""The app's own process: it loads the code, and answers the cases that come on standard input.

Each message, either way, is a line of JSON. `targets/python/apart.py` is the other end.
"""

import json
import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

from ...errors import InputError
from ...runtime.calls import Policy, Threads, Try
from .asking import BuildInputs, System, loaded
from .caller import Query
from .importer import Importer, Place
from .objects import (
    json_writer,
)
from .passages import passage_fields

GREETING = b"eval-pipeline's worker\n"
"""What comes before this was printed while the interpreter started."""
SECONDS_BETWEEN_SIGNS = 0.25
SECONDS_TO_CANCEL = 0.25
"""An async call is cancelled at its time limit. Only one that outlasts this too is stuck."""

_OF_PASSAGES = ("retrieved", "reranked", "prompt_context", "other_passages")
# No field of a reply takes a list in a list, so an object that is no data is refused by name.
_as_json = json_writer(lambda value: [[type(value).__name__]])


class Order(NamedTuple):
    """The first message. Each later one has the concurrency, and numbered queries."""

    file: str
    name: str
    folder: str
    variables: list[str]
    timeout: float
    inputs: dict[str, Any] | None
    keys: list[str]
    """The fields of a reply."""


class Outcome(NamedTuple):
    number: int
    milliseconds: float
    reply: str | None
    """Its fields and its trace, as JSON."""
    error: str = ""
    retry: bool = False


class Report(NamedTuple):
    """A message from the worker. Each tells all that is new since the last."""

    printed: int
    """How many bytes it had printed before `variables` were read, which may be secret."""
    variables: dict[str, str]
    sources: dict[str, str]
    """The project's modules that it imported, in Latin-1."""
    strays: list[str]
    outcomes: list[Outcome]
    is_stuck: bool
    """Whether a call has overrun, and is still running."""
    ready: tuple[str, str | None] | None
    """Once it is loaded: what messages call the system, and why that takes no history, if so."""
    problems: list[str]
    """Why it cannot be loaded."""


class _Reporter:
    def __init__(self, pipe: BinaryIO, importer: Importer) -> None:
        self._pipe, self._importer, self._lock = pipe, importer, threading.Lock()
        self._output = os.dup(2)
        self._variables = _variables()
        self._sources: dict[str, bytes] = {}

    def send(
        self,
        outcomes: Iterable[Outcome] = (),
        is_stuck: bool = False,
        ready: tuple[str, str | None] | None = None,
        problems: Iterable[str] = (),
    ) -> None:
        with self._lock:
            printed, variables = os.fstat(self._output).st_size, _variables()
            sources = self._importer.sources.copy()
            report = Report(
                printed,
                {os.fsdecode(k): os.fsdecode(v) for k, v in _new(variables, self._variables)},
                {file: source.decode("latin-1") for file, source in _new(sources, self._sources)},
                [self._importer.strays.pop() for _ in range(len(self._importer.strays))],
                [*outcomes],
                is_stuck,
                ready,
                [*problems],
            )
            self._variables, self._sources = variables, sources
            self._pipe.write(json.dumps(report).encode() + b"\n")
            self._pipe.flush()

    def send_signs_of_life(self) -> None:
        while True:
            time.sleep(SECONDS_BETWEEN_SIGNS)
            self.send()

    def send_outcomes(self, threads: Threads[tuple[int, Query], str]) -> None:
        while True:
            done = [threads.next_done()]
            while threads.has_more:
                done.append(threads.next_done())
            outcomes = (
                Outcome(each.item[0], took, value)
                if isinstance(value, str)
                else Outcome(each.item[0], took, None, str(value), getattr(value, "retry", False))
                for each, value, took in done
            )
            self.send(outcomes, is_stuck=bool(threads.lost))


def _variables() -> dict[Any, Any]:
    """CPython's own mapping is copied a hundred times faster."""
    return dict(getattr(os.environ, "_data", os.environ))


def _new(now: dict[Any, Any], before: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    return () if now == before else now.items() - before.items()


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Take standard input and output away from the app, and from any process that it forks."""
    own, empty = (os.dup(0), os.dup(1)), os.open(os.devnull, os.O_RDWR)
    os.dup2(empty, 0)
    os.dup2(2, 1)
    for each in own if hasattr(os, "register_at_fork") else ():
        os.register_at_fork(after_in_child=partial(os.dup2, empty, each, inheritable=False))
    os.write(own[1], b"\n" + GREETING)
    return os.fdopen(own[0], "rb", closefd=False), os.fdopen(own[1], "wb", closefd=False)


def _answer(system: System, keys: frozenset[str], numbered: tuple[int, Query]) -> str:
    found, trace = system.ask(numbered[1])
    fields = {key: value for key, value in found.items() if key in keys and value is not None}
    for key in _OF_PASSAGES:
        if isinstance(items := fields.get(key), Iterable) and not isinstance(items, str):
            fields[key] = [*map(passage_fields, [items] if isinstance(items, Mapping) else items)]
    steps = [step() for step in trace.steps] if fields.get("retrieved") else []
    return _as_json([fields, trace.calls, steps, trace.stand_ins])


def serve() -> None:
    """The app is loaded in the main thread, as its own script would be."""
    incoming, outgoing = _private_pipes()
    order = Order(*json.loads(incoming.readline()))
    importer, code = Importer(Path(order.folder)), Place(Path(order.file), order.name)
    reporter, inputs = _Reporter(outgoing, importer), None
    threading.Thread(target=reporter.send_signs_of_life, daemon=True).start()
    if order.inputs:
        documents = [SimpleNamespace(**each) for each in order.inputs.pop("documents")]
        inputs = BuildInputs(documents, **order.inputs)
    with ExitStack() as stack:
        try:
            system = stack.enter_context(
                loaded(code, importer, order.variables, order.timeout, inputs)
            )
        except InputError as error:
            reporter.send(problems=error.problems)
            return
        reporter.send(ready=(system.subject, system.no_history))
        policy = Policy(1, order.timeout + SECONDS_TO_CANCEL, 0, describe=importer.placed)
        threads = Threads(partial(_answer, system, frozenset(order.keys)), policy)
        threading.Thread(target=reporter.send_outcomes, args=[threads], daemon=True).start()
        for line in incoming:
            concurrency, queries = json.loads(line)
            threads.policy = policy._replace(concurrency=concurrency)
            for number, query in queries:
                threads.submit(Try((number, Query(*query))))
