"""The commands. Each imports what it needs when it runs, so that `--help` stays quick."""

from pathlib import Path
from typing import Annotated

import typer

from eval_pipeline.cli.arguments import (
    RUN_HELP,
    SUITE_HELP,
    Against,
    AsJson,
    Batch,
    CatalogueFormat,
    Locale,
    NoFail,
    ReportFormat,
    RowFormat,
    RunName,
    SuiteFile,
)

app = typer.Typer(
    help="Regression tests for RAG systems: did it get worse, and which change did it?",
    epilog="Exit codes: 0 nothing worse, 1 something worse, 2 could not be judged, "
    "64 bad usage or input, 70 a bug of ours.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from eval_pipeline.runtime.packages import installed_version

        print(installed_version("eval-pipeline"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")] = Path(),
    corpus: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of your documents.")
    ] = None,
    cases: Annotated[Path | None, typer.Option(metavar="FILE", help="Your questions.")] = None,
    call: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Your function or query engine.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="FIELD=NAME", help="What a column of your cases holds."),
    ] = None,
    github: Annotated[
        bool,
        typer.Option(
            "--github", help="Write a GitHub Actions workflow; alone, if a suite is there."
        ),
    ] = False,
) -> None:
    """Write a small working project, or a suite for the files you have."""
    from eval_pipeline.cli import init

    if corpus or cases or call or columns:
        init.write_suite(folder, corpus, cases, call, columns or [])
    elif not (github and init.has_suite(folder)):
        init.write_starter(folder)
    if github:
        init.write_workflow(folder)


@app.command("import")
def import_suite(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="rag-eval.config.json, digline's suite.toml or a rag-titan data file.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the suite.")] = Path(),
) -> None:
    """Write a suite from the files of angel1-rag-eval, digline or rag-titan."""
    from eval_pipeline.cli import init

    init.write_imported(file, out)


@app.command()
def checks(
    type: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="One, in full.")] = None,
    format: Annotated[
        CatalogueFormat, typer.Option(help="schema is the suite file's JSON Schema, for editors.")
    ] = CatalogueFormat.TABLE,
) -> None:
    """List the checks, with their directions and default gates."""
    from eval_pipeline.cli import listing

    listing.checks(type, format)


@app.command()
def run(
    suite: SuiteFile = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a suite key for this run only."),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Bypass every cache.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Ask only what an interrupted or errored run lacks.")
    ] = False,
    rescore: Annotated[
        str | None, typer.Option(metavar="RUN", help="Score that run's answers; ask nothing.")
    ] = None,
    no_judge: Annotated[
        bool, typer.Option("--no-judge", help="Leave out the checks that need the judge.")
    ] = False,
    batch: Batch = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the calls and their cost.")
    ] = False,
    as_json: AsJson = False,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the reports and the run there.")
    ] = None,
    against_ref: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Also run that commit, and gate only on the difference."),
    ] = None,
    require_baseline: Annotated[
        bool, typer.Option("--require-baseline", help="Exit 64 if there is no baseline.")
    ] = False,
    no_fail: NoFail = False,
) -> int:
    """Run every case, and gate the result against the baseline."""
    from eval_pipeline.cli import gating
    from eval_pipeline.runs.request import Flags

    flags = Flags(fresh=fresh, resume=resume, no_judge=no_judge, batch=batch)
    asked = gating.Asked(suite, overrides or [], flags, rescore, against_ref)
    if dry_run:
        gating.estimate(asked, as_json)
        return 0
    code = gating.run(asked, as_json, output, require_baseline)
    return 0 if no_fail else code


@app.command()
def compare(
    run: RunName = "latest",
    against: Annotated[str, typer.Option(metavar="RUN", help=RUN_HELP)] = "baseline",
    suite: SuiteFile = None,
    as_json: AsJson = False,
    no_fail: NoFail = False,
) -> int:
    """Gate a stored run, without loading the system under test."""
    from eval_pipeline.cli import comparing

    code = comparing.compare(suite, run, against, as_json)
    return 0 if no_fail else code


@app.command()
def explain(
    run: RunName = "latest",
    against: Against = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Also make the replays that may cost money.")
    ] = False,
    suite: SuiteFile = None,
    as_json: AsJson = False,
) -> None:
    """Show which change moved which metric, and where each case broke."""
    from eval_pipeline.cli import explaining

    explaining.explain(suite, run, against, replay, as_json)


@app.command()
def report(
    run: RunName = "latest",
    format: Annotated[
        ReportFormat | None, typer.Option(help="By default as --out ends, else md.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default standard output.")
    ] = None,
    against: Against = None,
    locale: Annotated[Locale, typer.Option(help="The language of the HTML page.")] = Locale.EN,
    redact: Annotated[
        bool, typer.Option("--redact", help="Leave out all text but ids and names.")
    ] = False,
    suite: SuiteFile = None,
) -> None:
    """Write a run's report: a web page, Markdown, JSON, CSV or JUnit."""
    from eval_pipeline.cli import reporting

    reporting.report(suite, run, against, format and format.value, out, locale.value, redact)


@app.command()
def promote(
    run: RunName = "latest",
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Take the run that `run --output DIR` wrote."),
    ] = None,
    suite: SuiteFile = None,
    no_repeat: Annotated[
        bool,
        typer.Option("--no-repeat", help="Before a first baseline, do not ask a few cases again."),
    ] = False,
) -> None:
    """Accept a run as the baseline, in a file to commit."""
    from eval_pipeline.cli import promoting

    promoting.promote(suite, run, source, not no_repeat)


@app.command()
def history(
    suite: SuiteFile = None,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to list.")] = 20,
    check: Annotated[
        str | None, typer.Option(metavar="NAME", help="One check, with what changed at each step.")
    ] = None,
    input: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Each movement credited to it, such as document:refunds."
        ),
    ] = None,
) -> None:
    """List the suite's runs with their metrics, newest first."""
    from eval_pipeline.cli import history

    history.history(suite, limit, check, input)


@app.command()
def show(
    run: RunName,
    case: Annotated[str, typer.Argument(metavar="CASE", help="The case's id.")],
    suite: SuiteFile = None,
) -> None:
    """Show one case of a run: its answer, what was retrieved, and each score."""
    from eval_pipeline.cli import showing

    showing.show(suite, run, case)


# A query may open with a comment, which looks like an option.
@app.command(context_settings={"ignore_unknown_options": True})
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="SHOW TABLES lists the views.")],
    format: Annotated[RowFormat, typer.Option(help="How to print the rows.")] = RowFormat.TABLE,
    suite: SuiteFile = None,
) -> None:
    """Query every stored run with DuckDB."""
    from eval_pipeline.cli import querying

    querying.sql(suite, query, format)


@app.command()
def prune(
    keep: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Keep the last N runs.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Keep runs younger than 12h, 30d or 8w.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    suite: SuiteFile = None,
) -> int:
    """Drop old runs, and what only they used. What a baseline needs stays."""
    from eval_pipeline.cli import pruning

    return pruning.prune(suite, keep, older_than, dry_run)


@app.command()
def calibrate(
    labels: Annotated[
        Path,
        typer.Argument(metavar="LABELS", help="Rows of question, context, answer and faithful."),
    ],
    judge: Annotated[
        str | None, typer.Option(help="As in a suite; by default the suite's own, else offline.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="By default that of the suite's faithfulness check, else 0.8."),
    ] = None,
    suite: SuiteFile = None,
    batch: Batch = False,
    as_json: AsJson = False,
) -> int:
    """Measure how well a judge of faithfulness agrees with labelled answers."""
    from eval_pipeline.cli import calibrating

    return calibrating.calibrate(labels, suite, judge, threshold, batch, as_json)


@app.command()
def try_upgrade(
    packages: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PACKAGE[==VERSION]]...", help="By default the watched ones."),
    ] = None,
    suite: SuiteFile = None,
    as_json: AsJson = False,
) -> int:
    """Run the suite on other versions of packages, and leave this environment as it is."""
    from eval_pipeline.cli import upgrading

    return upgrading.try_packages(suite, packages or [], as_json)


@app.command()
def ui(
    suites: Annotated[
        list[Path] | None, typer.Option("--suite", help=f"{SUITE_HELP} May be repeated.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 3000,
) -> None:
    """Open Dagster's UI on this project's assets and runs."""
    from eval_pipeline.dag.ui import serve
    from eval_pipeline.suite.loading import load_suite

    serve([load_suite(path) for path in suites or [Path()]], host, port)
