"""The entry point: the list of commands, and the exit code of whatever goes wrong.

Each command is the function `command` in the module of its name.
"""

import atexit
import errno
import gc
import io
import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from itertools import pairwise, takewhile
from keyword import iskeyword
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from eval_pipeline.cli.json_output import with_json
from eval_pipeline.errors import InputError, UnfinishedError, is_full_disk
from eval_pipeline.runtime import secrets
from eval_pipeline.runtime.garbage import SELDOM
from eval_pipeline.runtime.redaction import hiding_output, without_secrets
from eval_pipeline.suite.locating import advising_on, for_this_folder

TASKS = {
    "Set up a suite": {
        "init": "Write a small working project, or a suite for the files you have.",
        "import": "Write a suite from the files of angel1-rag-eval, digline or rag-titan.",
        "draft": "Write cases from the corpus, for the sections that no case guards.",
        "checks": "List the checks, with their directions and default gates.",
    },
    "Run, gate and accept": {
        "run": "Run every case, or some, and gate the result against the baseline.",
        "compare": "Gate a stored run, or put several side by side. It runs nothing.",
        "promote": "Accept a run, or some of its cases, as the baseline, in a file to commit.",
        "report": "Write a report: HTML, Markdown, JSON, CSV, JUnit, or one to label or review.",
    },
    "Find out what went wrong": {
        "explain": "Show which change moved which metric, and where each case broke.",
        "show": "Show one case of a run: its answer, what was retrieved, and each score.",
        "ask": "Put one question to the target, and show its answer, passages and claims.",
        "history": "List the suite's runs with their metrics, newest first.",
        "sql": "Query every stored run with DuckDB.",
        "ui": "Open Dagster's UI on this project's assets and runs.",
    },
    "Try a change": {
        "sweep": "Run each combination of some settings, and name a winner if there is one.",
        "try-upgrade": "Run the suite on other versions of packages, in a throwaway environment.",
        "backfill": "Run today's cases and checks on past commits, and explain each step.",
    },
    "Keep the cases and the judge sound": {
        "audit": "Plant faults, and show which of them the suite would catch.",
        "review": "Apply the file that a review page saved: cases, labels and accepted answers.",
        "relabel": "Write into the cases the pages that their passages have moved to.",
        "traffic": "Read and score real traffic, alert on a bad day, and show what the docs lack.",
        "calibrate": "Measure how well a judge of faithfulness agrees with labelled answers.",
    },
    "Share and tidy stored runs": {
        "push": "Copy this suite's runs to its remote.",
        "pull": "Copy this suite's runs from its remote.",
        "prune": "Drop old runs, and what only they used. What a baseline needs stays.",
    },
}
"""The commands with their summaries, under the headings that `--help` shows."""
COMMANDS = {name: task for task, commands in TASKS.items() for name in commands}

UNJUDGED = 2
BAD_INPUT = 64
OUR_BUG = 70
INTERRUPTED = 130
BROKEN_PIPE = 141
_KINDS = {
    UNJUDGED: "unfinished",
    BAD_INPUT: "bad_input",
    OUR_BUG: "bug",
    INTERRUPTED: "interrupted",
}

FULL_DISK = (
    "The disk is full. Nothing that was stored is lost. Make room, as with `eval-pipeline prune`; "
    "`run --resume` then keeps the answers that had come in."
)

RUN_USERS_CODE = ("run", "sweep", "explain", "promote", "audit", "ask", "traffic", "backfill")


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        for each in self.get_params(ctx):
            if getattr(each, "is_flag", False):
                each.metavar = ""  # Typer would show <bool>, as if it took a value.
        super().format_help(ctx, formatter)


def app_for(arguments: list[str]) -> typer.Typer:
    """Only the command that is named is imported, so that `--help` and `sql` stay quick."""
    app = typer.Typer(
        help="Regression tests for RAG systems: did it get worse, and which change did it?",
        epilog="Exit codes: 0 nothing worse, 1 something worse, 2 could not be judged, "
        "64 bad usage or input, 70 a bug of ours.",
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    named = next((each for each in arguments if not each.startswith("-")), None)
    for name, task in COMMANDS.items():
        module = f"eval_pipeline.cli.{name.replace('-', '_')}{'_' * iskeyword(name)}"
        function = with_json(import_module(module).command) if name == named else lambda: None
        # A query may open with a comment, which looks like an option.
        settings = {"ignore_unknown_options": name == "sql"}
        add = app.command(
            name,
            cls=_Command,
            help=TASKS[task][name],
            context_settings=settings,
            rich_help_panel=task,
        )
        add(function)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from eval_pipeline.runtime.packages import installed_version

        print(installed_version("eval-pipeline"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, the process is ours."""
    gc.set_threshold(*SELDOM)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    given = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    flags = [*takewhile(lambda each: each != "--", given)]
    # These two print advice about the project that they write, and not about one that is there.
    with nullcontext() if given[0] in ("init", "import") else advising_on(_suite_in(flags)):
        return _main(given, "--json" in flags, owns_process=arguments is None)


def _suite_in(flags: list[str]) -> Path | None:
    words = [word for f in flags for word in (f.split("=", 1) if f[:8] == "--suite=" else [f])]
    named = [Path(value) for flag, value in pairwise(words) if flag == "--suite"]
    return named[-1] if named else None


def _main(given: list[str], as_json: bool, *, owns_process: bool) -> int:
    if terminal := sys.modules.get("eval_pipeline.reports.terminal"):
        terminal.printed_json.clear()
    command = partial(_exit_code, partial(_command, given), as_json)
    if owns_process:
        atexit.register(gc.freeze)  # It need not walk every object as it ends.
        if (
            given[0] in RUN_USERS_CODE
            and {"-h", "--help"}.isdisjoint(given)
            and hasattr(os, "fork")
        ):
            from eval_pipeline.cli.supervisor import supervised

            return _exit_code(partial(supervised, command), as_json)
    return command()


def _command(arguments: list[str]) -> int:
    app = app_for(arguments)
    secrets.learn_project(Path.cwd())  # Also for the commands that load no suite.
    with hiding_output():
        code = int(app(arguments, "eval-pipeline", standalone_mode=False) or 0)
    if terminal := sys.modules.get("eval_pipeline.reports.terminal"):
        terminal.stdout().flush()
    return code


def _exit_code(command: Callable[[], int], as_json: bool = False) -> int:
    fail = partial(_fail, as_json=as_json)
    try:
        return command()
    except UnfinishedError as error:
        return fail(str(error), UNJUDGED)
    except InputError as error:
        if is_full_disk(error):
            return fail(FULL_DISK, UNJUDGED)
        return fail(str(error), BAD_INPUT, error.problems)
    except typer.TyperException as error:
        return fail(
            f"{error.format_message().replace('Value error, ', '')}\nSee `eval-pipeline --help`.",
            BAD_INPUT,
        )
    except (KeyboardInterrupt, typer.Abort):
        return fail("Interrupted.", INTERRUPTED)
    except (Exception, SystemExit) as error:
        # Libraries end with code 1 when the reader of our output goes away, and 1 is a verdict.
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            return BROKEN_PIPE
        if is_full_disk(error):
            return fail(FULL_DISK, UNJUDGED)
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            return fail(f"{error.filename or 'A file'}: {error.strerror}.", BAD_INPUT)
        return fail(f"{traceback.format_exc()}\nThis is a bug in eval-pipeline.", OUR_BUG)


def _fail(message: str, code: int, problems: Sequence[str] = (), *, as_json: bool) -> int:
    from eval_pipeline.reports.terminal import console, printed_json, say, stdout

    say(console(stderr=True), without_secrets(message))
    if as_json and not printed_json.is_set():
        told = (for_this_folder(without_secrets(t)) for t in (message, *(problems or [message])))
        error = {"kind": _KINDS[code], "message": next(told), "problems": [*told]}
        with suppress(OSError):
            print(
                json.dumps({"error": error, "exit_code": code}, indent=2), file=stdout(), flush=True
            )
    return code
