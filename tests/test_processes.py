"""What only real processes show: signals, races, hash seeds and the network."""

import json
import os
import signal

import pytest
from projects import wait_for

from eval_pipeline.dag.instance import project_instance
from eval_pipeline.store.store import Store


@pytest.mark.integration
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_leaves_nothing_visible(starter, sent, code):
    slow = starter.model("pathlib.Path('asked').touch()\ntime.sleep(2)\nreturn 'Late.'")
    process = starter.spawn(
        *("run", "--set", f"target.llm={slow}", "--set", "concurrency=1"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for((starter.root / "asked").exists)
    process.send_signal(sent)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (code, "") and "Traceback" not in err
    assert starter.sql("FROM runs") == starter.sql("FROM retrievals") == []

    assert starter.cli("run").code == 0
    assert list((starter.root / ".evals/staging").iterdir()) == []
    with project_instance(Store(starter.root / ".evals")) as instance:
        assert [run.is_finished for run in instance.get_runs()] == [True, True]


@pytest.mark.integration
def test_two_first_runs_at_once_each_keep_their_own_answers(starter):
    processes = {}
    for name, other in (("one", "two"), ("two", "one")):
        # Each waits for the other in mid-run, so that they are certain to overlap.
        body = f"""
            pathlib.Path('{name}').touch()
            for _ in range(600):
                if pathlib.Path('{other}').exists():
                    return 'Zebra {name}.'
                time.sleep(0.1)
        """
        model = starter.model(body, name)
        processes[name] = starter.spawn("run", "--json", "--set", f"target.llm={model}")
    for name, process in processes.items():
        out, err = process.communicate(timeout=120)
        assert process.returncode == 0, err
        where = f"run_id = '{json.loads(out)['run_id']}'"
        assert starter.column(f"SELECT answer FROM answers WHERE {where}") == [f"Zebra {name}."] * 6
        reasons = starter.column(f"SELECT reason FROM scores WHERE {where} AND claims NOTNULL")
        assert set(reasons) == {f'not stated: "Zebra {name}."'}
    assert starter.cli("run").code == 0
    assert len(starter.sql("FROM runs")) == 3


@pytest.mark.integration
def test_the_default_path_is_offline_and_the_same_in_every_process(sample):
    sample.write(
        "guard/sitecustomize.py",
        """
        import os, sys

        def refuse(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
                os._exit(99)

        sys.addaudithook(refuse)
        """,
    )
    guarded = os.environ | {"PYTHONPATH": str(sample.root / "guard")}
    processes = [
        sample.spawn("run", "--fresh", env=guarded | {"PYTHONHASHSEED": seed}) for seed in "12"
    ]
    for process in processes:
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
    for view in ("scores", "retrievals"):
        counts = f"SELECT count(*) AS n FROM (SELECT * EXCLUDE (run_id) FROM {view}) t GROUP BY t"
        assert set(sample.column(counts)) == {2}


def test_a_closed_pipe_is_not_mistaken_for_a_verdict(sample):
    process = sample.spawn("sql", "FROM range(1000)")
    process.stdout.close()
    assert process.wait(timeout=60) == 141
