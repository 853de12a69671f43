from eval_pipeline.cli import display


def test_a_long_run_shows_progress_and_failures_as_they_come(sample, monkeypatch):
    monkeypatch.setattr(display, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(display, "SECONDS_BETWEEN_UPDATES", 0)
    done = sample.cli("run", "--json")
    lines = done.err.splitlines()
    failure = "failing · coins · abstention: declined a question that has an answer"
    assert lines.index("answers 20/41") < lines.index(failure) < len(lines) - 1
    assert lines[-1] == "scores 41/41 · 8 failing"
    assert done.json["verdict"] == "pass"
