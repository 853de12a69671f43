"""What `init` learns from the app's code."""

import pytest
import yaml

from eval_pipeline.suite.first_suite import first_suite


@pytest.mark.parametrize(
    ("line", "varies"),
    [
        ("import openai", True),
        ("from bot.llm import complete", True),
        ("from bot import (\n    llm,\n)", True),
        ("import json, bot.chat as chat", True),
        ("from bot import search", False),
    ],
)
def test_a_model_is_found_in_any_module_that_the_app_imports(empty, line, varies):
    empty.write("app.py", f"{line}\ndef answer(question): ...")
    empty.write("bot/chat.py", "from . import search\nfrom .llm import complete")
    empty.write("bot/search.py", "import app")
    empty.write("bot/llm.py", "from anthropic import Anthropic")
    empty.write("cases.csv", "question,expected_answer\nWhat does it cost?,£5")
    made = first_suite(empty.root, None, empty.root / "cases.csv", "app.py:answer", [])
    suite = yaml.safe_load(made.text)
    assert (suite.get("samples") == 3) == varies
    assert ("answer_f1" in suite["checks"]) != varies
