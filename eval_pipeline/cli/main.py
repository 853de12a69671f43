"""The entry point, and the exit code of whatever goes wrong."""

import atexit
import gc
import io
import sys
import traceback
from collections.abc import Sequence

import typer

from eval_pipeline.cli.commands import app
from eval_pipeline.errors import InputError, UnfinishedError, is_full_disk

UNJUDGED = 2
BAD_INPUT = 64
OUR_BUG = 70
INTERRUPTED = 130
BROKEN_PIPE = 141

FULL_DISK = (
    "The disk is full. Nothing that was stored is lost. Make room, as with `eval-pipeline prune`; "
    "`run --resume` then keeps the answers that had come in."
)

ALLOCATIONS_PER_COLLECTION = 200_000
"""At Python's default, walking the objects of Dagster and LlamaIndex takes seconds of each run."""


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION, 100)
    if arguments is None:  # The process is ours, and need not walk every object as it ends.
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return int(app(arguments or ["--help"], "eval-pipeline", standalone_mode=False) or 0)
    except UnfinishedError as error:
        return _fail(str(error), UNJUDGED)
    except InputError as error:
        return _fail(FULL_DISK, UNJUDGED) if is_full_disk(error) else _fail(str(error), BAD_INPUT)
    except typer.TyperException as error:
        return _fail(
            f"{error.format_message().replace('Value error, ', '')}\nSee `eval-pipeline --help`.",
            BAD_INPUT,
        )
    except (KeyboardInterrupt, typer.Abort):
        return _fail("Interrupted.", INTERRUPTED)
    except (Exception, SystemExit) as error:
        # Libraries end with code 1 when the reader of our output goes away, and 1 is a verdict.
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            return BROKEN_PIPE
        if is_full_disk(error):
            return _fail(FULL_DISK, UNJUDGED)
        return _fail(f"{traceback.format_exc()}\nThis is a bug in eval-pipeline.", OUR_BUG)


def _fail(message: str, code: int) -> int:
    from eval_pipeline.redaction import Redactor
    from eval_pipeline.reports.terminal import console, say

    say(console(stderr=True), Redactor().error(message))
    return code
