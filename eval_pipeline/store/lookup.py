"""From what a user calls a run, or a baseline, to its record."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import InputError
from eval_pipeline.files import git
from eval_pipeline.files.text import read_text, shown
from eval_pipeline.store.baseline import baseline_from, read_baseline
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES
from eval_pipeline.suite.layers import read_layers
from eval_pipeline.suite.locating import suite_option, with_suite
from eval_pipeline.suite.model import Suite

_A_DAY = re.compile(r"\d{4}-\d\d-\d\d")
MOST_FORMER_BASELINES = 5
_FETCH = "In CI, fetch the whole history."


class Against(NamedTuple):
    """What a run is read against."""

    record: Record | None
    name: str | None = None
    """The date or the git ref that it was found by."""


def baseline_of(suite: Suite) -> Record | None:
    baseline = read_baseline(suite.baseline_path)
    if baseline and baseline.run.suite != suite.name:
        raise InputError(
            f'{shown(suite.baseline_path)}: this is the baseline of "{baseline.run.suite}", not '
            f'of "{suite.name}". Delete it, then run and promote.'
        )
    return baseline


def no_baseline(suite: Suite) -> str:
    advice = _spelled(suite, "Run the suite, and accept the result with `eval-pipeline promote`.")
    return f"{shown(suite.baseline_path)}: there is no baseline yet. {advice}"


def _spelled(suite: Suite, advice: str) -> str:
    return with_suite(advice, suite_option(suite.address))


def require_baseline(suite: Suite) -> None:
    if not suite.baseline_path.exists():
        raise InputError(no_baseline(suite))


def how_to_name(run: Run) -> str:
    """For a run that is never `latest`."""
    kind = "a pulled run" if run.tests_the_project else "an experiment"
    id = run.run_id[:8]
    told = f"Run {id} is {kind}, and so not `latest`. Name it, as in: eval-pipeline explain {id}"
    return with_suite(told, run.suite_file)


def _no_latest(store: Store, suite: Suite) -> str:
    advice = "Start one with `eval-pipeline run`."
    if newest := next(store.records(suite.name), None):
        return f'"{suite.name}" has no run of its own yet. {advice} {how_to_name(newest.run)}'
    return f'The suite "{suite.name}" has no runs yet. {advice}'


def find_run(suite: Suite, reference: str, *, whole: bool = False) -> Record:
    """`reference` is an id, a unique prefix of one, `latest` or `baseline`.

    With `whole`, a partial run is the latest only if there is no other.
    """
    store = Store(suite.store_path)
    if reference == "baseline":
        record, absent = baseline_of(suite), no_baseline(suite)
    elif reference == "latest":
        record = store.latest(suite.name) if whole else None
        record = record or store.latest(suite.name, with_partial=True)
        absent = "" if record else _no_latest(store, suite)
    else:
        record = store.find(reference)
        absent = (
            f'There is no run "{reference}". `eval-pipeline history` lists them. If it was made on '
            "another machine, `pull` it, or run the suite here and leave the id out."
        )
    if record is None:
        raise InputError(_spelled(suite, absent))
    return record


def find_against(suite: Suite, reference: str) -> Against:
    """`reference` may also be a date or a git ref, which stand for the baseline of that time."""
    if reference in ("baseline", "latest"):
        return Against(find_run(suite, reference, whole=True))
    if _A_DAY.match(reference) and not git.commit_of(suite.folder, reference):
        return Against(_on(suite, reference), reference)
    if record := Store(suite.store_path).find(reference):
        return Against(record)
    if commit := git.commit_of(suite.folder, reference):
        return Against(_at(suite, commit, reference), reference)
    if record := former_baseline(suite, reference):
        return Against(record)
    raise InputError(
        f'There is no run "{reference}", and it is no git ref, nor a date such as 2026-01-31. '
        "`eval-pipeline history` lists the runs."
    )


def _committed(suite: Suite, commit: str | None) -> Record | None:
    name = f"{commit}:./{suite.baseline_path.relative_to(suite.folder).as_posix()}"
    ids = git.find_blobs(suite.folder, [name] if commit else []).values()
    for data in git.read_blobs(suite.folder, ids).values():
        place = f"{shown(suite.baseline_path)}, at commit {str(commit)[:7]}"
        return baseline_from(place, data.decode("utf-8-sig", "replace"))
    return None


def _promotions(suite: Suite, *options: str) -> list[str]:
    """The commits that changed the baseline, newest first."""
    if git.commit_of(suite.folder) is None:
        return []
    path = str(suite.baseline_path)
    told = git.run(suite.folder, "log", "--no-show-signature", "--format=%H", *options, "--", path)
    return told.decode().split()


def promotion_of(suite: Suite, run_id: str, head: str = "HEAD") -> str | None:
    """Return the commit before `head` that brought this run into the baseline."""
    commits = _promotions(suite, f'-S"run_id": "{run_id}', head) if run_id else []
    return commits[-1] if commits else None


def former_baseline(suite: Suite, prefix: str) -> Record | None:
    """Return that run as it was promoted, if git has that.

    A baseline of several runs has an id that is not in its file, so the latest ones are read.
    """
    is_of_several = len(prefix) == 36 and prefix[14] == "5"  # The version of its UUID.
    recent = _promotions(suite, f"--max-count={MOST_FORMER_BASELINES}") if is_of_several else ()
    commits: list[str | None] = [*recent] or [promotion_of(suite, prefix)]
    found = (_committed(suite, commit) for commit in commits)
    return next((each for each in found if each and each.run.run_id.startswith(prefix)), None)


def _whole_runs(suite: Suite) -> list[Record]:
    records = Store(suite.store_path).records(suite.name)
    return [each for each in records if not each.run.is_experiment]


def _at(suite: Suite, commit: str, ref: str) -> Record:
    found = _committed(suite, commit)
    found = found or next((r for r in _whole_runs(suite) if r.run.git_commit == commit), None)
    if found is None:
        raise InputError(
            f"--against {ref}: that commit has no {shown(suite.baseline_path)}, and the store has "
            f"no run of it. `run --against-ref {ref}` runs it."
        )
    return found


def _on(suite: Suite, date: str) -> Record:
    """A day is taken at its end, and a time with no zone is in UTC, as all times are shown."""
    try:
        moment = datetime.fromisoformat(date)
    except ValueError as error:
        raise InputError(f"--against {date}: this is no date ({error}).") from error
    moment = datetime.combine(moment, time.max) if _A_DAY.fullmatch(date) else moment
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    # Git's own --until misreads a year after 2099, and a branch's commits were no baseline yet.
    listed = _promotions(suite, "--first-parent", "--format=%ct:%H")
    dated = (each.partition(":") for each in listed)
    commit = next((id for seconds, _, id in dated if int(seconds) <= moment.timestamp()), None)
    found = _committed(suite, commit)
    found = found or next((r for r in _whole_runs(suite) if r.run.started_at <= moment), None)
    if found is None:
        raise InputError(
            f"--against {date}: git has no baseline from that early, and the store has no run. "
            + _FETCH
        )
    return found


def reference_of(suite: Suite, record: Record) -> Record | None:
    """What a run is read against, unless the user says: the baseline, or what stood in for it."""
    run = record.run
    stand_in = Store(suite.store_path).find(run.baseline_run_id or "") if run.against else None
    return stand_in or baseline_of(suite)


def require_none_left_behind(suite: Suite, cases: list[Case]) -> None:
    """Call it for a suite with no baseline, which would otherwise pass whatever had got worse."""
    questions = {case.question_hash for case in cases}
    for file, baseline in _unclaimed(suite):
        if any(row.question_hash in questions for row in baseline[CASES]):
            name = baseline.run.suite
            raise InputError(
                f'{shown(suite.file)}: "{suite.name}" has no baseline, but {shown(file)} has its '
                "cases and belongs to no suite. "
                + (
                    f"Move that file to {shown(suite.baseline_path)}."
                    if name == suite.name
                    else f'Name the suite "{name}" again. To rename it, see that it passes under '
                    "that name, delete the file, and run and promote under the new one."
                )
            )


def _unclaimed(suite: Suite) -> Iterator[tuple[Path, Record]]:
    """A suite file is usually in the project's folder or in its `assets`, and may have moved."""
    home = suite.folder
    for folder in (home, home.parent if home.name == "assets" else home / "assets"):
        files = sorted((folder / "baselines").glob("*.jsonl"))
        names = {*_names_of_suites(folder)} if files else set()
        for file in (file for file in files if file.stem not in names):
            with suppress(InputError):  # It is no baseline.
                if baseline := read_baseline(file):
                    yield file, baseline


def _names_of_suites(folder: Path) -> Iterator[str]:
    for file in folder.iterdir():
        if file.suffix.lower() in (".yaml", ".yml", ".json"):
            with suppress(InputError):  # It is no suite.
                yield str(read_layers(file).get("name"))
        elif file.suffix == ".py":  # It is not imported, since any file may do anything.
            with suppress(InputError):
                if "Suite(" in (source := read_text(file)):
                    yield from re.findall(r"""\bname\s*=\s*["'](.+?)["']""", source)
