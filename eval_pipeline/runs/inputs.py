"""The inputs of a suite, each with its name and its content hash, and which the app opened."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.formats import FORMATS
from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE, SETTING, VARIABLE
from eval_pipeline.datasets.rows import LISTED
from eval_pipeline.errors import InputError, some
from eval_pipeline.files import git
from eval_pipeline.files.checkout import project_files
from eval_pipeline.files.hashes import hash_file, hash_text, hash_value
from eval_pipeline.files.openings import watching_files
from eval_pipeline.files.requirements import locked
from eval_pipeline.files.text import shown
from eval_pipeline.notices import Doubt, notice
from eval_pipeline.options import portable_path
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runtime.credentials import is_plain_variable
from eval_pipeline.runtime.interpreter import OUR_PACKAGE
from eval_pipeline.runtime.packages import NOT_INSTALLED
from eval_pipeline.runtime.redaction import hash_secret
from eval_pipeline.runtime.secrets import dotenv_variables
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Input
from eval_pipeline.store.tables import INPUTS, Tables
from eval_pipeline.suite.input_files import declared_files
from eval_pipeline.suite.model import Suite

MOST_FILES = 50_000
_INSTALLERS = {"pip", "setuptools", "wheel", "uv"}


def system_inputs(suite: Suite, documents: list[Document]) -> list[Input]:
    """Return every input that is known before the target is asked."""
    prompt, project = suite.target.read_prompt(), replayed_files(suite)
    pages = {DOCUMENT + each.id: suite.file_of(each) for each in documents} if project else {}
    blobs = git.blob_ids({*project, *filter(None, pages.values())} if project else ())
    files = {*suite.target.source_files(suite.cases), *declared_files(suite), *suite.watch.files}
    named = {suite.file_input(path): path for path in files}
    folder = suite.folder.resolve()  # Git names files with no link on the way.
    named |= {FILE + portable_path(path, folder): path for path in {*project} - {*pages.values()}}
    rows = [
        *([] if prompt is None else [_valued("prompt", prompt)]),
        *_settings(suite),
        *(Input(name, _hash_of(named[name])) for name in sorted(named, key=named.__getitem__)),
        *(Input(name, hash) for name, hash in suite.target.fingerprints().items()),
        *_dependencies(suite, documents),
        *(Input(DOCUMENT + each.id, each.hash, None, *each[3:6]) for each in documents),
    ]
    paths = named | pages
    known = {name: blobs[path] for name, path in paths.items() if path in blobs}
    return [row._replace(blob=known[row.input]) if row.input in known else row for row in rows]


def replayed_files(suite: Suite) -> list[Path]:
    """With `replay: true`, all of the project's files but those that only the pipeline reads."""
    if not suite.target.is_its_files:
        return []
    if (root := git.top_level(suite.folder)) is None:
        notice("`replay: true` needs a git checkout, so this run cannot be replayed.")
        return []
    found = project_files(root, suite.own_files)
    if len(found) > MOST_FILES:
        raise InputError(
            f"{shown(suite.file)}: target.replay: the checkout has {len(found):,} files that git "
            f"does not ignore, and the limit is {MOST_FILES:,}."
        )
    return found


def _hash_of(path: Path) -> str:
    """Recorded answers may be among the cases that a Python suite lists."""
    return hash_value([row.cells for row in LISTED[path]]) if path in LISTED else hash_file(path)


def _valued(name: str, value: str) -> Input:
    return Input(name, hash_text(value), value)


def _settings(suite: Suite) -> Iterator[Input]:
    """A setting's hash is of its whole value, so that a changed secret is a change."""
    as_json = partial(json.dumps, ensure_ascii=False, sort_keys=True)
    whole = suite.target.settings(suite.folder, secrets=True)
    for key, value in suite.target.settings(suite.folder).items():
        row = _valued(SETTING + key, as_json(value))
        if value != whole[key]:
            row = row._replace(hash=hash_secret(row.input, as_json(whole[key])))
        yield row


def _dependencies(suite: Suite, documents: list[Document]) -> Iterator[Input]:
    suffixes = {Path(document.path).suffix.lower() for document in documents if document.path}
    readers = (name for s in suffixes & FORMATS.keys() for name in FORMATS[s].packages)
    is_ours = suite.target.interpreter.is_ours
    for name, version in watched_versions(suite, readers if is_ours else ()).items():
        if version == NOT_INSTALLED:
            notice(f'The watched package "{name}" is not installed.')
        yield _valued(DEPENDENCY + name, version)
    if gaps := [gap for path in suite.watch.files for gap in not_as_locked(suite, path)]:
        notice(f"What is installed was tested, not what is locked: {some(gaps, 3)}.")


def has_uncommitted_edits(suite: Suite, inputs: list[Input]) -> bool:
    """Whether a tracked file but a baseline is edited, or the run reads one that git lacks."""
    if (root := git.checkout_of(suite.folder.resolve())) is None:
        return False
    ours = suite.baseline_path.parent.resolve(), suite.store_path.resolve()
    tracked, new = git.status(root)
    if any(not any(map(path.is_relative_to, ours)) for path in tracked):
        return True
    files = (suite.folder / r.input.removeprefix(FILE) for r in inputs if r.input.startswith(FILE))
    read = [suite.file, *suite.case_files, getattr(suite.target, "prompt", None), *files]
    named = {path.resolve() for path in read if path} if new else set()
    if new and suite.corpus:
        corpus = suite.corpus.resolve()
        named |= {corpus, *(corpus / row.path for row in inputs if row.path)}
    return not named.isdisjoint(new)


def doubt_untested_locks(suite: Suite, today: list[Input], baseline: Record) -> None:
    """A lock file that changed, but was not installed, is a change that no case has tested."""
    changed = {name for name, _ in {row[:2] for row in today} - {r[:2] for r in baseline[INPUTS]}}
    for path in suite.watch.files:
        if suite.file_input(path) in changed and any(not_as_locked(suite, path)):
            told = f"{shown(path)} has changed, and its packages were not tested."
            notice(Doubt(f"{told} Install them, and run again."))


def watched_versions(suite: Suite, others: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions that are installed where the target runs.

    A lock file only says which packages to look at. An environment of the app's own holds nothing
    but what the app needs, so all of that is watched, unless the suite chooses.
    """
    python, watch = suite.target.interpreter, suite.watch
    named = (OUR_PACKAGE, *suite.target.packages, *others, *watch.packages)
    wanted = {canonicalize_name(name) for name in named if name.strip()}
    optional = {name for path in watch.files for name in locked(path)}
    if not (python.is_ours or optional or watch.packages):
        optional = python.packages() - _INSTALLERS
    versions = {name: python.version(name) for name in sorted(wanted | optional)}
    return {name: v or NOT_INSTALLED for name, v in versions.items() if v or name in wanted}


def not_as_locked(suite: Suite, path: Path) -> list[str]:
    """A lock also names what only other platforms and extras install, so absence is no gap."""
    python = suite.target.interpreter
    return [
        f"{shown(path)} has {name}{allowed[-1]}, and {version} is installed"
        for name, allowed in locked(path).items()
        if (version := python.version(name))
        and not any(each.contains(version, prereleases=True) for each in allowed)
    ]


@contextmanager
def noting_openings(
    snapshot: Snapshot, tables: Record, *, is_whole: bool = True
) -> Iterator[Tables]:
    """Yield a table of inputs that says, once the block ends, which files have been opened.

    A file is unopened only if the block `is_whole`, in that it asks every case.
    """
    listed = tables.inputs_of(FILE).items() if tables.lists_the_project else ()
    paths = {row.input: snapshot.suite.folder / name for name, row in listed if not row.opened}
    noted: Tables = {}
    with watching_files(paths.values()) as opened:
        yield noted
    seen = {name: opened[path] for name, path in paths.items() if path in opened}
    # An app that opens none of its files runs elsewhere, or was running before.
    if not (is_whole and any(seen.values())) or snapshot.plan.resumed_journal:
        seen = {name: True for name in seen if seen[name]}
    noted[INPUTS] = [row._replace(opened=seen.get(row.input, row.opened)) for row in tables[INPUTS]]


def dotenv_inputs(suite: Suite) -> Iterator[Input]:
    """Yield an input for each variable, with no value. All but plain values get a slow hash."""
    values = defaultdict(list)
    for name, value in dotenv_variables(suite.folder) if suite.target.cost.is_unseen else ():
        values[name].append(value)
    for name, own in sorted(values.items()):
        text, is_plain = "\0".join([name, *own]), all(is_plain_variable(name, v) for v in own)
        yield Input(VARIABLE + name, hash_text(text) if is_plain else hash_secret(name, text))
