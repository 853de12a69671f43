"""Errors that are tolerated, and runs that are continued."""

import pytest
from projects import wait_for

APP = """
import pathlib, time
from helper import WORD

def answer(question):
    with open("asked.txt", "a") as log:
        log.write(question)
    if pathlib.Path(f"fail-{question}").exists():
        raise ConnectionError("reset")
    if pathlib.Path(f"hang-{question}").exists():
        time.sleep(600)
    return {"answer": WORD, "version": pathlib.Path("version").read_text()}
"""


def project(empty, questions, **keys):
    for name, text in {"app.py": APP, "helper.py": "WORD = 'one'", "version": "1"}.items():
        empty.write(name, text)
    empty.suite({"call": "app.py:answer", "retries": 0}, list(questions), concurrency=1, **keys)
    return empty


def asked(project):
    text = project.read("asked.txt")
    project.write("asked.txt", "")
    return text


@pytest.mark.integration
@pytest.mark.own_instance
def test_after_a_kill_only_the_rest_is_asked(empty):
    project(empty, "0123456789").write("hang-6", "")
    process = empty.spawn("run")
    wait_for(
        lambda: any(j.read_text().count('"reply"') == 6 for j in empty.root.rglob("*_*.jsonl"))
    )
    assert "no interrupted or errored run" in empty.cli("run", "--resume").err  # It is still alive.
    process.kill()
    process.communicate()
    assert empty.sql("FROM runs") == []

    (empty.root / "hang-6").unlink()
    asked(empty)
    done = empty.cli("run", "--resume")
    assert (done.code, asked(empty)) == (0, "6789")
    assert "kept 6 answers, and asked 4 cases" in done.out
    assert empty.column("SELECT case_id FROM answers WHERE latency_ms > 0") == list("0123456789")
    assert empty.cli("run", "--resume").code == 64


@pytest.mark.integration
@pytest.mark.own_instance
def test_a_call_that_hangs_does_not_keep_the_process_alive(empty):
    project(empty, "ab").write("hang-a", "")
    process = empty.spawn("run", "--set", "target.timeout=0.5")
    assert "no reply within 0.5 s" in process.communicate(timeout=90)[0]
    assert process.returncode == 2


@pytest.mark.integration
@pytest.mark.own_instance
def test_an_errored_run_is_resumed_unless_its_inputs_changed(empty):
    project(empty, "abc").write("fail-b", "")
    assert empty.cli("run").code == 2
    (empty.root / "fail-b").unlink()
    for file, old, new, words in [
        ("helper.py", "one", "two", "file:helper.py"),
        ("cases.jsonl", '"question": "c"', '"question": "d"', "the cases' questions"),
        ("version", "1", "2", 'version changed from "1" to "2"'),
    ]:
        empty.edit(file, old, new)
        refused = empty.cli("run", "--resume")
        assert refused.code == 64 and words in refused.err
        empty.edit(file, new, old)

    asked(empty)
    empty.edit("suite.yaml", '"retries": 0', '"retries": 1, "timeout": 300')
    assert (empty.cli("run", "--resume").code, asked(empty)) == (0, "b")
    assert empty.cli("promote").code == 0
    assert "file:helper.py" in empty.read("baselines/s.jsonl")


def test_max_errors_tolerates_a_few_and_still_names_them(empty):
    project(empty, "abc", gate={"max_errors": 1}).accept()
    empty.write("fail-a", "")
    for command in ("run", "compare"):
        done = empty.cli(command)
        assert done.code == 0 and "1 case errored (a): ConnectionError" in done.out
    assert empty.cli("promote").code == 64
    empty.write("fail-b", "")
    assert empty.cli("run").code == 2
    empty.write("fail-c", "")
    assert empty.cli("run", "--set", "gate.max_errors=3").code == 2


def test_results_do_not_depend_on_the_order_in_which_cases_finish(empty):
    source = """
        import threading
        done = [threading.Event() for _ in range(7)]
        done[6].set()
        def answer(question):
            assert done[int(question) + 1].wait(20)
            threading.Timer(0.02, done[int(question)].set).start()
            return {"answer": question, "retrieved": [question]}
    """
    empty.write("app.py", source)
    empty.suite({"call": "app.py:answer"}, list("012345"))
    assert empty.cli("run").code == 0
    for query in ("answer FROM answers", "source_id FROM retrievals", "case_id FROM scores"):
        assert empty.column(f"SELECT {query}") == list("012345")


@pytest.mark.parametrize(
    ("change", "code"), [("KEY", 0), ("TENANT", 64), ("URL", 64), ("header", 64)]
)
def test_a_new_key_may_resume_but_another_service_may_not(empty, server, monkeypatch, change, code):
    values = {"URL": f"{server.url}/blue", "KEY": "key-of-monday", "TENANT": "north-region"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    headers = {"Authorization": "Bearer ${KEY}", "X-Tenant": "${TENANT}", "X-Model": "large"}
    target = {"type": "http", "url": "${URL}/{{id}}", "headers": headers, "answer": "answer"}
    empty.suite(target | {"retries": 0}, ["a", "b"])
    well = server.reply
    server.reply = lambda request: (503, b"", {}) if request.path.endswith("/b") else well(request)
    assert empty.cli("run").code == 2
    server.reply = well
    if change == "header":
        empty.edit("suite.yaml", "large", "small")
    else:
        monkeypatch.setenv(change, f"{values[change]}2")
    done = empty.cli("run", "--resume")
    assert done.code == code
    assert "headers or variables" in done.err if code else "It keeps answers of run" in done.out
