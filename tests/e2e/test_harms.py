"""No harm passes, whatever the target and however the suite is run. Every pair of them is tried."""

import json
import runpy
from itertools import combinations, product
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import pytest
from projects import ROOMS

import eval_pipeline

pytestmark = pytest.mark.dagster

BOT = """
import pathlib, re

MOOD = "well"
HERE = pathlib.Path(__file__).parent
REFUSAL = "I don't know."

def say(question, texts):
    if MOOD == "dead" or ("sauna" in question and (HERE / "outage").exists()):
        raise ConnectionError("no reply")
    room = re.search(r"the (\\w+) room", question)[1]
    known = [line for text in texts for line in re.findall(rf"The {room} room[^.]*\\.", text)]
    if known:
        return REFUSAL if MOOD == "refusing" else known[0]
    return f"The {room} room seats 77 people." if MOOD == "inventing" else REFUSAL

def reply(question, pages):
    found = [{"id": id, "text": text} for id, text in pages.items() if id in question]
    found = [] if MOOD == "blind" else found or [{"id": "birch", "text": pages["birch"]}]
    return {"answer": say(question, [page["text"] for page in found]), "retrieved": found}

def answer(question):
    return reply(question, {path.stem: path.read_text() for path in HERE.glob("corpus/*")})

def build(inputs):
    return lambda question: reply(question, {page.id: page.text for page in inputs.documents})

def is_up(answer):
    assert not (HERE / "outage").exists()
    return True
"""
MODEL = """
    import bot, re
    return bot.say(re.search(r"How many .*\\?", prompt)[0], [prompt])
"""


class System:
    """One bot, behind a target of any kind."""

    def __init__(self, project, server, kind):
        self.project, self._kind = project, kind
        project.write("bot.py", BOT)
        project.write("model.py", project.read(f"assets/{project.model(MODEL).split(':')[0]}"))
        for at, room in enumerate(ROOMS):
            project.write(f"corpus/{room}.md", f"The {room} room seats {at + 10} people.")
        self._cases = [
            {"id": room, "question": f"How many people does the {room} room seat?"}
            | {"expected_sources": [room], "expected_answer": str(at + 10)}
            for at, room in enumerate(ROOMS)
        ] + [{"id": "sauna", "question": "How many people does the sauna room seat?"}]
        server.reply = self._serve
        http = {"url": server.url, "query": {"q": "{{question}}"}, "answer": "answer"}
        http |= {"sources": "retrieved[].id", "texts": "retrieved[].text"}
        self._target = {
            "engine": {"type": "llamaindex", "llm": "model.py:make", "retriever": "bm25"},
            "call": {"type": "python", "call": "bot.py:answer"},
            "build": {"type": "python", "build": "bot.py:build"},
            "http": {"type": "http", **http},
            "recorded": {"type": "recorded", "file": "log.jsonl"},
        }[kind] | {"retries": 0}

    def _ask(self, question):
        return runpy.run_path(str(self.project.root / "bot.py"))["answer"](question)

    def _serve(self, request):
        try:
            return self._ask(parse_qs(urlsplit(request.path).query)["q"][0])
        except ConnectionError:
            return 503, b"", {}

    def _record(self):
        def row(case):
            try:
                reply = self._ask(case["question"])
            except ConnectionError as error:
                return {"id": case["id"], "answer": None, "error": str(error)}
            return {"id": case["id"], **reply}

        self.project.write_lines("log.jsonl", map(row, self._cases))

    def accept(self, *checks, **keys):
        self._record()
        checks = ["recall@3", "answer_given", "faithfulness", *checks]
        self.project.suite(self._target, self._cases, checks, corpus="corpus", **keys)
        assert self.project.cli("run").code == 0
        assert self.project.cli("promote", "--no-repeat").code == 0

    def suffer(self, harm):
        project = self.project
        if harm == "page lost":
            (project.root / "corpus/amber.md").unlink()
        elif harm == "fact changed":
            project.edit("corpus/amber.md", "10", "99")
        elif harm == "retrieval empty" and self._kind == "engine":
            for room in ROOMS:
                project.write(f"corpus/{room}.md", "Loading.")
        elif harm:
            project.edit("bot.py", '"well"', json.dumps(MOODS[harm]))
        self._record()


MOODS = {
    "answers become refusals": "refusing",
    "refusals become inventions": "inventing",
    "retrieval empty": "blind",
    "target dead": "dead",
}
HARMS = ["page lost", "fact changed", *MOODS]
TARGETS = ["engine", "call", "build", "http", "recorded"]
VERDICTS = ["pass", "regressed", "unjudged"]


def command(project, *flags):
    done = project.cli("run", "--require-baseline", "--json", *flags)
    assert done.code in (0, 1, 2), done.err
    assert done.json["verdict"] == VERDICTS[done.code]
    return done.json["verdict"]


def materialize(project, assets, **options):
    """The verdict of the run that this stores, which the asset check must agree with."""
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    [gate] = dg.materialize(assets, run_config=quiet, **options).get_asset_check_evaluations()
    [verdict] = project.column("SELECT arg_max(verdict, started_at) FROM runs")
    assert gate.passed == (verdict == "pass")
    return verdict


def cli(system, harm, **keys):
    system.accept(**keys)
    system.suffer(harm)
    return command(system.project)


def api(system, harm):
    system.accept()
    system.suffer(harm)
    return VERDICTS[eval_pipeline.run().exit_code]


def upstream(system, harm):
    @dg.asset
    def fetch(): ...

    @dg.asset(deps=[fetch])
    def publish():
        system.suffer(harm)

    system.accept()
    ours = eval_pipeline.build_definitions("suite.yaml", upstream=[publish]).assets
    return materialize(system.project, [fetch, publish, *ours])


def partial(system, harm):
    """Up to `answers`, and then the rest. If that is refused, it does what the refusal says."""
    system.accept()
    system.suffer(harm)
    ours = eval_pipeline.build_definitions("suite.yaml").assets
    rest = dg.AssetSelection.assets(["s", "scores"]).downstream()
    assert dg.materialize(ours, selection=dg.AssetSelection.all() - rest).success
    with pytest.raises(dg.Failure, match="eval_pipeline/resume"):
        materialize(system.project, ours, selection=rest)
    return materialize(system.project, ours, tags={"eval_pipeline/resume": "true"})


def shards(system, harm):
    system.accept()
    system.suffer(harm)
    return command(system.project, "--set", "shards=2")


def against_ref(system, harm):
    system.accept()
    system.project.git("init", "--initial-branch", "main")
    system.project.git("add", "--all")
    system.project.git("commit", "--message", "Accept")
    system.suffer(harm)
    return command(system.project, "--against-ref", "main")


def resume(system, harm):
    system.accept({"type": "python", "call": "bot.py:is_up"})
    system.suffer(harm)
    outage = system.project.write("outage", "")
    assert command(system.project) != "pass"
    outage.unlink()
    return command(system.project, "--resume")


def samples(system, harm):
    return cli(system, harm, samples=3)


WAYS = [cli, api, upstream, partial, shards, against_ref, resume, samples]
TABLE = [
    (harm, TARGETS[(row + column) % len(TARGETS)], way)
    for (row, harm), (column, way) in product(enumerate([*HARMS, None]), enumerate(WAYS))
]
"""The last row of harms is none at all, which must pass."""


def test_the_table_holds_every_pair():
    for (one, first), (other, second) in combinations(enumerate([HARMS, TARGETS, WAYS]), 2):
        assert {(row[one], row[other]) for row in TABLE if row[0]} == {*product(first, second)}


@pytest.mark.integration
@pytest.mark.parametrize(("harm", "target", "way"), TABLE)
def test_no_harm_passes(empty, server, harm, target, way):
    expected = {None: "pass", "target dead": "unjudged"}.get(harm, "regressed")
    assert way(System(empty, server, target), harm) == expected
