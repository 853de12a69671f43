"""Writes the project that pins a release. Run it with that release installed:

    python tests/released/pin.py tests/released/COMMIT

The folder gets two suites with their baselines, a store of passing and failing runs, and what
`program.py` read from them. Its pages are fiction, and its cases are model-labelled.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

APP = """\
import json
import re
from pathlib import Path

HERE = Path(__file__).parent


def answer(question):
    page = json.loads((HERE / "routes.json").read_text())[question]
    if page is None:
        return {"answer": "I don't know.", "retrieved": [], "cost_usd": 0.001}
    text = (HERE / "corpus" / f"{page}.md").read_text()
    said = re.split(r"(?<=\\.)\\s", text.partition("\\n\\n")[2])[0]
    hits = [{"id": page, "text": text}]
    return {"answer": said, "retrieved": hits, "citations": [page], "cost_usd": 0.002}
"""
SUITE = """\
name: own
corpus: corpus
cases: own.csv
store: store
samples: 3
target: {type: python, call: 'app.py:answer', files: [routes.json]}
checks: [recall@1, required_facts, abstention, faithfulness, citations_exist]
"""
CASES = """\
id,question,expected_sources,required_facts,tags
delivery,How long is delivery?,delivery,working days,shipping
returns,Can I return it?,returns,30 days,policy
warranty,Is there a warranty?,warranty,2 years,policy
scooters,Do you rent scooters?,[],,
"""
ROUTES = {
    "How long is delivery?": "delivery",
    "Can I return it?": "returns",
    "Is there a warranty?": "warranty",
    "Do you rent scooters?": None,
}
KEPT = ("store.json", "runs", "comparisons", "documents")


def write(project):
    def cli(*arguments, code=0):
        done = subprocess.run([sys.executable, "-m", "eval_pipeline", *arguments], cwd=project)
        assert done.returncode == code, arguments

    def edit(name, old, new):
        text = (project / name).read_text()
        assert old in text
        (project / name).write_text(text.replace(old, new))

    cli("init")
    edit("assets/suite.yaml", "../.evals", "../store")
    files = {"app.py": APP, "own.yaml": SUITE, "own.csv": CASES, "routes.json": json.dumps(ROUTES)}
    for name, text in files.items():
        (project / name).write_text(text)
    suites = [("--suite", name) for name in ("assets/suite.yaml", "own.yaml")]
    for suite in suites:
        cli("run", *suite)
        cli("promote", *suite)
    changes = [("corpus/returns.md", "30 days", "14 days"), ("own.csv", "2 years", "years")]
    for name, old, new in changes:
        edit(name, old, new)
    for suite in suites:
        cli("run", *suite, code=1)
    for name, old, new in changes:
        edit(name, new, old)

    for name in ("dagster.yaml", "workspace.yaml", "assets/definitions.py"):
        (project / name).unlink()
    for path in (project / "store").iterdir():
        if path.name not in KEPT:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def main():
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.copytree(scratch, folder / "project", ignore=shutil.ignore_patterns("__pycache__"))
        program = [sys.executable, Path(__file__).absolute().with_name("program.py")]
        seen = subprocess.run(program, cwd=scratch, check=True, stdout=subprocess.PIPE).stdout
        (folder / "seen.json").write_bytes(seen)


if __name__ == "__main__":
    main()
