"""A small app that answers from the pages, and notes each question that it is asked."""

APP = """
import pathlib

def answer(question):
    name = question.split()[-1].strip("?")
    with open("asked.log", "a") as log:
        print(name, file=log)
    if pathlib.Path(f"{name}.down").exists():
        raise ValueError("down")
    text = pathlib.Path(__file__).with_name("corpus").joinpath(f"{name}.md").read_text()
    return {"answer": text, "retrieved": [{"id": name, "text": text}]}
"""
NAMES = ("hat", "cap", "bag", "mug")


def write_shop(project, checks=("required_facts",), own=None, **keys):
    """`own` gives further keys of some cases."""
    project.write("app.py", APP)
    cases = []
    for at, name in enumerate(NAMES):
        project.write(f"corpus/{name}.md", f"The {name} costs {at + 10} euros.")
        case = {"id": name, "question": f"What is the price of the {name}?"}
        case |= {"expected_sources": [name], "required_facts": [f"{at + 10} euros"]}
        cases.append(case | {"tags": ["worn" if at < 2 else "held"]} | (own or {}).get(name, {}))
    target = {"type": "python", "call": "app.py:answer", "retries": 0}
    project.suite(target, cases, checks, corpus="corpus", **keys)
    project.write(".gitignore", "asked.log\n")


def asked(project):
    """Since the last call."""
    log = project.root / "asked.log"
    names = sorted(log.read_text().split()) if log.exists() else []
    log.unlink(missing_ok=True)
    return names


def spoil(project, *names):
    for name in names:
        project.write(f"corpus/{name}.md", f"The {name} costs 99 euros.")


def regressed(done):
    return sorted({row["case_id"] for row in done.json["regressions"]} - {None})
