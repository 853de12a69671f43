"""The list of commands. Each is the function `command` in the module of its name."""

from importlib import import_module
from keyword import iskeyword
from typing import Annotated

import typer

COMMANDS = {
    "init": "Write a small working project, or a suite for the files you have.",
    "import": "Write a suite from the files of angel1-rag-eval, digline or rag-titan.",
    "draft": "Write cases from the corpus, for the sections that no case guards.",
    "audit": "Plant faults, and show which of them the suite would catch.",
    "checks": "List the checks, with their directions and default gates.",
    "run": "Run every case, or some, and gate the result against the baseline.",
    "sweep": "Run each combination of some settings, and name a winner if there is one.",
    "ask": "Put one question to the target, and show its answer, passages and claims.",
    "compare": "Gate a stored run, or put several side by side. It runs nothing.",
    "explain": "Show which change moved which metric, and where each case broke.",
    "report": "Write a run's report: a web page, Markdown, JSON, CSV, JUnit or a sheet to label.",
    "promote": "Accept a run, or some of its cases, as the baseline, in a file to commit.",
    "relabel": "Write into the cases the pages that their passages have moved to.",
    "history": "List the suite's runs with their metrics, newest first.",
    "show": "Show one case of a run: its answer, what was retrieved, and each score.",
    "sql": "Query every stored run with DuckDB.",
    "push": "Copy this suite's runs to its remote.",
    "pull": "Copy this suite's runs from its remote.",
    "prune": "Drop old runs, and what only they used. What a baseline needs stays.",
    "calibrate": "Measure how well a judge of faithfulness agrees with labelled answers.",
    "try-upgrade": "Run the suite on other versions of packages, in a throwaway environment.",
    "ui": "Open Dagster's UI on this project's assets and runs.",
}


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
    for name, summary in COMMANDS.items():
        module = f"eval_pipeline.cli.{name.replace('-', '_')}{'_' * iskeyword(name)}"
        function = import_module(module).command if name == named else lambda: None
        # A query may open with a comment, which looks like an option.
        settings = {"ignore_unknown_options": name == "sql"}
        app.command(name, help=summary, context_settings=settings)(function)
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
