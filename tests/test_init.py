"""`init` for the files that a user has."""

import yaml


def drafted(project, folder="."):
    return yaml.safe_load(project.read(f"{folder}/assets/suite.yaml"))


def test_a_folder_and_a_spreadsheet_give_a_first_verdict(empty):
    empty.write("my docs/fares.html", "<p>A day pass costs £5.</p>")
    empty.write("Q&A 2026.csv", "Frage;Answer;Page\nWhat does a day pass cost?;£5;fares.html")
    arguments = ("init", "evals", "--corpus", "my docs", "--cases", "Q&A 2026.csv")
    refused = empty.cli(*arguments)
    assert refused.code == 64 and "--column" in refused.err
    assert not (empty.root / "evals").exists()

    columns = ("--column", "question=Frage", "--column", "expected_sources=Page")
    assert "Found 1 case and 1 document" in empty.cli(*arguments, *columns).out
    assert drafted(empty, "evals")["corpus"] == "../../my docs"
    metrics = empty.cli("run", "--suite", "evals", "--json").json["metrics"]
    assert (metrics["recall@3"], metrics["faithfulness"]) == (1, 1) and metrics["answer_f1"] > 0


def test_the_users_own_function_and_their_own_dagster_settings(empty):
    empty.write("app.py", "def answer(question): return 'Yes.'")
    empty.write("q.csv", "question\nIs it open?")
    empty.write("dagster.yaml", "# mine")
    assert "--call" in empty.cli("init", "--cases", "q.csv").err
    assert "Did you mean" in empty.cli("init", "--cases", "q.csv", "--call", "ap.py:answer").err
    assert empty.cli("init", "--cases", "q.csv", "--call", "app.py:answer").code == 0
    assert drafted(empty)["target"] == {"type": "python", "call": "../app.py:answer"}
    assert (empty.cli("run").code, empty.read("dagster.yaml")) == (0, "# mine")


def test_goldens_with_no_outputs_yet_are_put_to_the_engine(empty):
    empty.write("docs/a.md", "It opens at 9.")
    golden = {"input": "When?", "actual_output": None, "retrieval_context": ["It opens at 9."]}
    empty.write_lines("goldens.jsonl", [golden])
    assert empty.cli("init", "--cases", "goldens.jsonl", "--corpus", "docs").code == 0
    assert drafted(empty)["target"]["type"] == "llamaindex"
