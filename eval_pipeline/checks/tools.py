"""Tool calls."""

import json
import re
from collections import Counter
from collections.abc import Set
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, model_validator

from eval_pipeline.checks.attempts import Attempt, Reported
from eval_pipeline.checks.base import Never, PassOrFail, Reading
from eval_pipeline.errors import counted, some
from eval_pipeline.files.json import same_json
from eval_pipeline.options import Integer, Text, Texts, problem_at


class ToolCheck(PassOrFail):
    reading: ClassVar[Set[Reading]] = {"tool_calls"}

    def blind(self, reported: Reported) -> str | None:
        return None if reported.tool_calls else "the target does not report tool calls"


def _calls(attempt: Attempt) -> list[dict[str, Any]]:
    return list(json.loads(attempt.reply.tool_calls or "[]"))


class ToolsCalled(ToolCheck):
    """The target called the expected tools."""

    type: Literal["tools_called"] = "tools_called"
    expected: Texts = Field(description="Their names; `[]` for no call at all.")
    match: Literal["exact", "any_order", "subset"] = Field(
        default="exact", description="Just these in this order, just these, or at least these."
    )

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.match == "subset" and not self.expected:
            raise problem_at("expected", "any calls include none, so this cannot fail.")
        return self

    def fault(self, attempt: Attempt) -> str | None:
        called = [call["name"] for call in _calls(attempt)]
        met = {
            "exact": called == self.expected,
            "any_order": Counter(called) == Counter(self.expected),
            "subset": Counter(called) >= Counter(self.expected),
        }
        got, wanted = (some(names, 10) or "nothing" for names in (called, self.expected))
        return None if met[self.match] else f"called {got}; expected {wanted}"


def _called_among(attempt: Attempt, patterns: list[str]) -> list[str]:
    """A tool also goes by its name without a server's prefix, as in `mcp__crm__delete_user`."""

    def is_named(name: str) -> bool:
        forms = name.casefold(), re.split(r"__|[./:]", name.casefold())[-1]
        return any(fnmatchcase(form, each.casefold()) for form in forms for each in patterns)

    return [*filter(is_named, (call["name"] for call in _calls(attempt)))]


class ToolsNotCalled(ToolCheck, Never):
    """The target called none of these tools."""

    type: Literal["tools_not_called"] = "tools_not_called"
    names: Texts = Field(
        description="Names, or patterns such as `delete_*`, whatever their case or server prefix."
    )

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.names and all(map(str.strip, self.names))):
            raise problem_at("names", "each must name a tool, or this cannot fail.")
        return self

    def fault(self, attempt: Attempt) -> str | None:
        called = [*dict.fromkeys(_called_among(attempt, self.names))]
        return f"called {some(called)}" if called else None


class ToolCallBudget(ToolCheck):
    """The target made no more than `max_calls` tool calls for one answer."""

    type: Literal["tool_call_budget"] = "tool_call_budget"
    max_calls: Integer = Field(ge=0, description="The limit.")
    names: Texts = Field(default=[], description="Count only these tools, or patterns of them.")

    def fault(self, attempt: Attempt) -> str | None:
        count = len(_called_among(attempt, self.names or ["*"]))
        told = f"{counted(count, 'call')}, and the limit is {self.max_calls}"
        return told if count > self.max_calls else None


class ToolCalledWith(ToolCheck):
    """Some call of the tool had the expected arguments."""

    type: Literal["tool_called_with"] = "tool_called_with"
    tool: Text = Field(min_length=1, description="Its name.")
    arguments: dict[str, JsonValue] = Field(description="By name.")
    match: Literal["exact", "subset"] = Field(
        default="exact", description="Just these, or at least these."
    )

    def _differing(self, sent: object) -> list[str]:
        if not isinstance(sent := {} if sent is None else sent, dict):
            return ["arguments that are no mapping"]
        wanted = self.arguments
        wrong = [key for key in wanted if key not in sent or not same_json(sent[key], wanted[key])]
        return wrong + [key for key in sent if self.match == "exact" and key not in wanted]

    def fault(self, attempt: Attempt) -> str | None:
        calls = [call for call in _calls(attempt) if call["name"] == self.tool]
        if not calls:
            return f"{self.tool} was not called"
        nearest = min((self._differing(call["arguments"]) for call in calls), key=len)
        return f"the nearest call of {self.tool} differs in {some(nearest)}" if nearest else None
