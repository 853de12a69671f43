"""We delete or replace only what we wrote."""

import json
import os
import random
import shlex
import shutil
import time
import uuid

import pytest
from projects import REPOSITORY

from eval_pipeline.cli.main import COMMANDS
from eval_pipeline.store import ownership

APP = """
from pathlib import Path

def answer(question):
    page = (Path(__file__).parent / "docs/fares.md").read_text()
    return {"answer": page, "retrieved": [{"id": "fares", "text": page}]}
"""
FOLDERS = [
    *("", "runs", "runs/s", "audits", "audits/s", "comparisons", "reports", "documents", "packs"),
    *("staging", "journals", "journals/s", "sweeps", "sweeps/s", "replies", "cache", "alerts"),
    *("upgrades", "unfinished/s", "documents/ab", "dagster", "dagster/history/runs"),
    *("traffic", "traffic/s", "traffic/s/2026-01-01", "backfills", "backfills/s"),
]
NAMES = [
    *("notes.txt", "page.txt", "events.jsonl", "2024_q3/summary.csv", "crawl/owned", "owner.lock"),
    *("crawl/page.html", "help/fares.txt", ".draft.partial", ".old.removed/kept.txt", "my.parquet"),
    *("{uuid}/upload.pdf", "{hex}/blob.bin", "{hex}.txt", "20240101_backup/answers.parquet"),
]
SLOW_COMMANDS = {"ui", "try-upgrade"}


def plant(folders, chance, count):
    """Write a month-old file under `count` of the names in each folder. Return their contents."""
    planted, long_ago = {}, time.time() - 30 * 86_400
    for folder in folders:
        for name in chance.sample(NAMES, count):
            id = uuid.UUID(int=chance.getrandbits(128))
            path = folder / name.format(uuid=id, hex=id.hex)
            path.parent.mkdir(parents=True, exist_ok=True)
            planted[path] = f'{{"mine": "{id}"}}\n'
            path.write_text(planted[path])
            for each in (path, path.parent):
                os.utime(each, (long_ago, long_ago))
    return planted


def contents(paths):
    return {path: path.read_text() if path.exists() else None for path in paths}


@pytest.fixture
def fares(empty):
    empty.write("app.py", APP)
    empty.write("docs/fares.md", "A day pass for the harbour ferry costs 5 pounds.")
    case = {"id": "a", "question": "Price?", "required_facts": ["5 pounds"]}
    empty.suite({"call": "app.py:answer"}, [case], ["required_facts"], corpus="docs", store="data")
    return empty


@pytest.mark.parametrize(
    "seed", [0, pytest.param(1, marks=[pytest.mark.integration, pytest.mark.own_instance])]
)
def test_no_command_changes_a_foreign_file(fares, seed, request, monkeypatch, tmp_path_factory):
    root, chance, given = fares.root, random.Random(seed), set()
    fares.edit("suite.yaml", '"store"', '"remote": "shared", "traffic": "log.jsonl", "store"')
    fares.write_lines("log.jsonl", [{"question": "Price?", "timestamp": "2026-01-01"}])
    fares.write("labels.csv", "question,context,answer,faithful\nq,Red.,Red.,yes\nq,Red.,Blue.,no")
    fares.write(
        "titan.json",
        json.dumps(
            {
                "queries": [
                    {"id": "a", "text": "Price?", "relevance": {"x": 1}, "retrieved_ids": ["x"]}
                ]
            }
        ),
    )
    monkeypatch.setattr("tempfile.tempdir", str(scratch := tmp_path_factory.mktemp("scratch")))
    monkeypatch.setattr("eval_pipeline.store.packs.MOST_LOOSE", 1)

    def cli(line, *codes):
        given.add(line.split()[0])
        done = fares.cli(*shlex.split(line))
        assert done.code in (codes or [0]), (line, done.err)

    fares.commit()
    for line in ("run --output out", "promote --no-repeat"):
        cli(line)
    beside = ("", "baselines", "out", "out/record", "shared/s/runs", "shared/s/documents")
    folders = [*(root / "data" / name for name in FOLDERS), *(root / name for name in beside)]
    planted = plant([*folders, scratch], chance, len(NAMES))
    planted.pop(jsonl := root / "baselines/events.jsonl")
    jsonl.unlink()  # It could be a damaged baseline, for whose sake `prune` would drop nothing.
    cli("run")
    cli("audit --faults 1")
    fares.edit("docs/fares.md", "5 pounds", "6 pounds")
    cli("run --output out", 1)
    cli("run --resume", 64)  # No file among the journals is taken for one.
    made = ("runs/s/*T*", "reports/*-*", "comparisons/*_*-*", "audits/s/*T*")
    within = [chance.choice(sorted(root.glob(f"data/{pattern}"))) for pattern in made]
    planted |= plant(within, chance, 2)
    lines = [
        *(
            "explain --fix",
            "compare --no-fail",
            "report --out report.html",
            "history",
            "show latest a",
        ),
        *("sql 'FROM runs, audits, changes'", "audit --faults 1", "checks"),
        *("sweep --vary target.timeout=5 --out sweep.html", "ask Hours? --save", "draft"),
        *("relabel", "promote --from out --case a", "push", "pull", "calibrate labels.csv"),
        *("init another", "traffic --out traffic.html", "backfill HEAD --yes"),
    ]
    for line in chance.sample(lines, len(lines)):
        cli(line)
    cli("review titan.json", 64)
    cli("import titan.json --out imported")
    if request.node.get_closest_marker("integration"):
        packages = request.getfixturevalue("packages")
        for version in ("2.0", "1.0"):
            packages.release("signing", version, "")
        packages.install("signing", "1.0")
        cli("try-upgrade signing")
        monkeypatch.setattr(os, "execve", lambda *_: None)
        cli(f"ui --port {chance.randrange(20_000, 30_000)}")
    before = len(fares.sql("FROM runs"))
    cli("prune --older-than 0d")

    assert given | SLOW_COMMANDS == {*COMMANDS}
    assert 1 < len(fares.sql("FROM runs")) < before
    assert contents(planted) == planted


@pytest.mark.parametrize("name", ["crawl/page.html", "documents/help/fares.txt", "cache/mine.db"])
def test_a_new_store_is_refused_in_a_folder_with_other_files(fares, name):
    fares.write(f"data/{name}", "mine")
    for line in ("run", "draft", "audit", "prune --keep 1", "ask Price?"):
        done = fares.cli(*line.split())
        assert done.code == 64 and f"data holds other files, such as data/{name}" in done.err
    assert [f for f in fares.root.glob("data/**/*") if f.is_file()] == [fares.root / "data" / name]


def test_a_folder_with_only_our_caches_or_runs_is_a_store(fares):
    fares.write("data/.gitkeep", "")
    fares.write("data/cache/calls.sqlite", "")
    run_id = fares.cli("run", "--json").json["run_id"]
    (fares.root / "data/store.json").unlink()
    assert fares.column("SELECT run_id FROM runs") == [run_id]


def test_prune_names_the_file_that_keeps_a_run(fares):
    first, _, last = (fares.cli("run", "--json").json["run_id"] for _ in range(3))
    fares.write(f"data/reports/{first}/notes.md", "Mine.")
    assert "notes.md" in fares.cli("prune", "--keep", "1").out
    assert fares.column("SELECT run_id FROM runs ORDER BY started_at") == [first, last]


def test_all_that_a_release_stored_is_known_as_ours():
    for store in REPOSITORY.glob("tests/released/*/project/store"):
        kinds = ("runs/*/*", "audits/*/*", "comparisons/*")
        folders = [folder for pattern in kinds for folder in store.glob(pattern)]
        assert folders and not [file for each in folders for file in ownership.foreign_in(each)]
        assert ownership.document_files(store) == sorted(store.glob("documents/*/*"))


def test_no_output_lands_on_an_input(fares):
    write = fares.write
    write("app.py", APP + "RATES = (Path(__file__).parent / 'rates.csv').read_text()\n")
    files = {
        "rates.csv": "a,b",
        "prompt.md": "Be brief.",
        "base.json": '{"name": "base"}',
        "lib/util.py": "#",
    }
    files |= dict.fromkeys(("schema.json", "own.json", "ingest.json"), '{"type": "object"}')
    files |= {"index/a.xml": "<a/>", "README.md": "# Mine", "far/suite.yaml": "name: far"}
    files |= {".env": "A=b", "other.csv": "question\nWhy?", "elsewhere/hours.md": "Open at 9."}
    for name, text in files.items():
        write(name, text)
    (fares.root / "docs/linked").symlink_to("../elsewhere")
    (fares.root / "alias.csv").symlink_to("cases.jsonl")
    (fares.root / "manual").symlink_to("docs")
    write("other.yaml", "{name: other, cases: other.csv, target: {call: 'app.py:answer'}}")
    target = {"call": "app.py:answer", "files": ["index"], "prepare": "true --with=ingest.json"}
    case = {"id": "a", "question": "?", "checks": [{"type": "json_schema", "schema": "own.json"}]}
    checks = [{"type": "json_schema", "name": "shape", "schema": "schema.json"}]
    fares.suite(target, [case], checks, corpus="docs", store="data", extends="base.json")
    fares.edit("suite.yaml", '"store"', '"watch": {"files": ["prompt.md"]}, "store"')
    done = fares.cli("run")
    assert done.code == 0, done.err

    others = ("cases.jsonl", "alias.csv", "docs/../suite.yaml", "manual/fares.md", "app.py")
    names = [*files, *others, "baselines/s.jsonl", "baselines/new.jsonl", "data/store.json"]
    before = contents(fares.root / name for name in names)
    for name in names:
        done = fares.cli("report", "--format", "md", "--out", name)
        assert done.code == 64 and "Name another file" in done.err, name
    assert contents(before) == before


def test_every_command_with_an_output_checks_it_before_any_work(fares):
    fares.write("docs/report.html", "<p>The annual report.</p>")
    fares.write("notes/report.md", "# Mine")
    fares.write("mine/record/cases.parquet", "Mine.")
    fares.write("train.jsonl", '{"question": "Price?"}\n')
    fares.write("log.jsonl", '{"question": "Price?"}\n')
    fares.edit("suite.yaml", '"call"', '"files": ["log.jsonl"], "call"')
    for line, told in {
        "run --output docs": "no report of",
        "run --output notes": "no report of eval-pipeline's",
        "run --output mine": "its record is not of an earlier run",
        "sweep --vary target.timeout=5 --out docs/report.html": "no report of",
        "compare --out docs/report.html": "no report of",
        "draft --out train.jsonl": "no case file",
        "draft --out log.jsonl": "an input",
        "draft --out baselines/s.jsonl": "a baseline",
    }.items():
        done = fares.cli(*line.split())
        assert done.code == 64 and told in done.err, line
    assert not (fares.root / "data").exists()


def test_an_earlier_report_is_replaced_wherever_it_lies(fares):
    fares.edit("suite.yaml", '"call"', '"files": ["out", "app.py"], "call"')
    fares.write("out/kept.txt", "Mine.")
    fares.write("empty.md", "")
    lines = ["run --output out", "report --format labels --out out/sheet.csv"]
    lines += ["report --redact --out empty.md", "sweep --vary target.timeout=5 --out out/s.html"]
    for line in [*lines, "draft --out more.jsonl"] * 2:
        done = fares.cli(*line.split())
        assert done.code == 0, done.err
    shutil.copy(fares.root / "out/report.csv", fares.root / "adopted.csv")
    fares.edit("suite.yaml", "cases.jsonl", "adopted.csv")
    assert "a case file" in fares.cli("report", "--out", "adopted.csv").err
