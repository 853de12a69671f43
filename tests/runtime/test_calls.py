import threading
import time
from collections import Counter

from eval_pipeline.datasets.cases import Case
from eval_pipeline.runtime.calls import CallError, Policy, call_all
from eval_pipeline.targets.reply import Reply


def asked(ask, count, **policy):
    cases = [Case(id=str(number), question="?") for number in range(count)]
    policy = Policy(**{"concurrency": 4, "timeout": 30, "retries": 2} | policy)
    results = list(call_all(cases, ask, policy))
    assert sorted(int(result.item.id) for result in results) == list(range(count))
    return {result.item.id: result for result in results}


def test_as_many_at_once_as_allowed_and_no_more():
    together, active, peaks = threading.Barrier(4, timeout=20), set(), []

    def ask(case):
        active.add(case.id)
        together.wait()
        peaks.append(len(active))
        active.remove(case.id)
        return Reply(answer=case.id)

    assert all(id == result.value.answer for id, result in asked(ask, 24).items())
    assert max(peaks) == 4


def test_retries_are_bounded_and_only_for_what_may_pass():
    calls = Counter()

    def ask(case):
        calls[case.id] += 1
        if case.id == "0" or (case.id == "1" and calls["1"] < 3):
            raise ConnectionError("reset")
        if case.id == "2":
            raise CallError("wrong shape")
        if case.id == "3":
            raise SystemExit(0)
        return Reply(answer="fine")

    results = asked(ask, 5)
    assert calls == {id: result.attempts for id, result in results.items()}
    assert [(results[id].error, calls[id]) for id in "01234"] == [
        ("ConnectionError: reset", 3),
        (None, 3),
        ("wrong shape", 1),
        ("SystemExit: 0", 3),
        (None, 1),
    ]


def test_a_call_that_never_returns_is_an_error_and_frees_its_slot():
    forever = threading.Event()

    def ask(case):
        if case.id == "0":
            forever.wait()
        return Reply(answer="late or not")

    results = asked(ask, 3, concurrency=1, timeout=0.5, retries=1)
    forever.set()
    assert "no reply within 0.5 s" in results["0"].error and results["0"].attempts == 2
    assert results["1"].value and results["2"].value


def test_a_wait_that_the_target_asks_for_is_kept_and_is_no_time_out():
    times = []

    def ask(case):
        times.append(time.monotonic())
        if len(times) == 1:
            raise CallError("busy", retry=True, wait=0.8)
        return Reply(answer="fine")

    assert asked(ask, 1, timeout=0.5)["0"].attempts == 2
    assert times[1] - times[0] >= 0.8


def test_a_target_that_is_down_is_not_asked_every_case():
    def down(case):
        raise CallError("refused")

    def flaky(case):
        return down(case) if int(case.id) else Reply(answer="fine")

    policy = {"concurrency": 1, "give_up_after": 5}
    assert sum(result.attempts for result in asked(down, 50, **policy).values()) == 5
    assert sum(result.attempts for result in asked(flaky, 50, **policy).values()) == 50


def test_quick_calls_keep_to_the_limit_and_one_that_hangs_among_them_times_out():
    running, seen, release = set(), [], threading.Event()

    def call(item):
        running.add(item)
        seen.append(len(running - {3000}))
        if item == 3000:
            release.wait(30)
        elif item > 4950:
            time.sleep(0.002)
        running.discard(item)
        return item

    results = list(call_all(range(5000), call, Policy(concurrency=3, timeout=1, retries=0)))
    release.set()
    assert sorted(each.item for each in results) == list(range(5000)) and max(seen) <= 3
    assert [each.item for each in results if each.error] == [3000]
    assert any(each.hurried for each in results) and not results[-1].hurried
