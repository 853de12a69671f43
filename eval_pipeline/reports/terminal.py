"""Lines and tables in a terminal. Users' text is never read as markup or as an escape sequence."""

import io
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from eval_pipeline.runtime.redaction import hiding, shown_text
from eval_pipeline.suite.locating import for_this_folder

Found = TypeVar("Found")

PIPED_WIDTH = 10_000
VERDICT_STYLES = {"pass": "green", "regressed": "red", "unjudged": "yellow"}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


_reserved: list[TextIO] = []
printed_json = threading.Event()
"""Set once a command has printed its object, after which an error must not add a second."""


def stdout() -> TextIO:
    """Where results go."""
    return _reserved[-1] if _reserved else sys.stdout


def reserve_stdout() -> TextIO:
    """From now on only `stdout()` writes there. All else that is printed goes to standard error."""
    own = os.dup(1)
    results = os.fdopen(own, "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    _reserved.append(hiding(results))
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    # A worker that the user's code forks and leaves behind would keep the reader waiting.
    os.register_at_fork(after_in_child=lambda: None if _reserved[-1].closed else os.dup2(2, own))
    return _reserved[-1]


@contextmanager
def diverted(to: TextIO) -> Iterator[None]:
    """Meanwhile results go there, and all else that is printed goes to standard error."""
    _reserved.append(to)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved.remove(to)


def print_json(text: str) -> None:
    printed_json.set()
    stdout().write(text)


def console(*, stderr: bool = False) -> Console:
    """Output that is piped is never wrapped, so that a line can be searched for."""
    file = sys.stderr if stderr else stdout()
    forced = False if isinstance(file, io.StringIO) and file in _reserved else None
    terminal = Console(file=file, markup=False, highlight=False, emoji=False, force_terminal=forced)
    if not terminal.is_terminal:
        terminal.width = PIPED_WIDTH
    return terminal


def plain(text: str, style: str = "") -> Text:
    """Secrets are hidden here too, since a table may fold one over several lines."""
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], shown_text(text)), style)


def say(out: Console, text: str = "", style: str = "") -> None:
    """Print a line of ours. Each command in it names the suite, if it has to."""
    quote(out, for_this_folder(text), style)


def quote(out: Console, text: str, style: str = "") -> None:
    """Print users' text, such as an answer or a line of a page."""
    out.print(plain(text, style), soft_wrap=True)


def print_as(
    json: bool,
    found: Found,
    as_json: Callable[[Found], str],
    printer: Callable[[Console, Found], None],
) -> None:
    """Print a command's result, for a program or for a person."""
    if json:
        print_json(as_json(found))
    else:
        printer(console(), found)


def print_table(
    out: Console,
    header: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    numeric: Iterable[int],
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    right = set(numeric)
    for at, name in enumerate(header):
        table.add_column(plain(name), justify="right" if at in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    out.print(table)
