"""The settings of `type: http`."""

import json
import re
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    Field,
    FieldSerializationInfo,
    JsonValue,
    field_serializer,
    model_validator,
)

from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.options import Integer, Text, problem_at
from eval_pipeline.runtime.credentials import is_named_a_secret, is_plain_variable
from eval_pipeline.runtime.redaction import HIDDEN, masked, serialized
from eval_pipeline.targets.app import App, Command
from eval_pipeline.targets.base import notice_no_history
from eval_pipeline.targets.http import templates
from eval_pipeline.targets.http.paths import valid_path

REPORTED = (
    *("citations", "tool_calls", "latencies", "version", "model"),
    *("reranked", "prompt_context", "abstained", "task_success", "verified_claims"),
    *("input_tokens", "output_tokens", "total_tokens", "cost_usd", "messages", "other_passages"),
)

_TOKEN = r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"
_PLAIN_HEADERS = ("content-type", "accept", "accept-language", "user-agent")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|password|cookie|signature", re.IGNORECASE)
_USER_AND_PASSWORD = re.compile(r"(?<=://)([^/?#]*)@")
_PAIR = re.compile(r"""([\w-]+)(=|"\s*:\s*")([^&#"\s]+)""")

Placeholders = AfterValidator(templates.known_placeholders)
JmesPath = Annotated[str, AfterValidator(valid_path)]


def _address(url: str) -> str:
    if url.startswith(HIDDEN):  # A run's plan has it so, if the address itself is a secret.
        return url
    plain = templates.known_placeholders(templates.PORT.sub("80", url))
    found = re.match(r"(?:https?://(?=[^/?#])|(?=\$\{))([^/?#]*)", plain, re.IGNORECASE)
    if not found:
        raise ValueError("must start with http:// or https:// and a host, or with a ${VARIABLE}.")
    if "{{" in found[1]:
        raise ValueError("a case cannot choose the host. Put placeholders in the path or query.")
    return url


def _own_path(path: str) -> str:
    if not re.fullmatch(r"/(?!/)\S*", path):
        raise ValueError("must be a path of the service, such as /health.")
    return path


def _masked_text(text: str, found: list[str]) -> str:
    """A URL or a raw body, without a password or the value of a key such as `api_key`."""

    def hide(secret: str) -> str:
        found.extend({secret, unquote(secret)})
        return HIDDEN

    def login(match: re.Match[str]) -> str:
        hide(match[1].rpartition(":")[2])
        return f"{HIDDEN}@"

    def pair(match: re.Match[str]) -> str:
        key, joint, value = match.groups()
        # `code` is how Azure Functions take their key.
        is_secret = is_named_a_secret(key, value) or key + joint == "code="
        keep = not is_secret or value.startswith(("${", "{{"))
        return match[0] if keep else key + joint + hide(value)

    return str(masked(_PAIR.sub(pair, _USER_AND_PASSWORD.sub(login, text)), found))


def is_credential(header: str, text: str) -> bool:
    """Whether the text itself is one, and not a variable that holds one."""
    return bool(_SECRET_HEADER.search(header)) and "${" not in text and "{{" not in text


def _parts(credential: str) -> list[str]:
    """Itself, and what a service may quote of it: a token without its scheme, a cookie's value."""
    token = re.findall(r"^(?:Bearer|Basic|Token|ApiKey) +(.+)", credential, re.IGNORECASE)
    return [credential, *token, *re.findall(r"(?:^|; *)[\w.-]+=([^;]{6,})", credential)]


class HttpOptions(App):
    type: Literal["http"] = "http"
    url: Annotated[str, AfterValidator(_address)]
    method: Annotated[str, Field(pattern=_TOKEN), AfterValidator(str.upper)] | None = None
    headers: Annotated[dict[Annotated[str, Field(pattern=_TOKEN)], Text], Placeholders] = Field(
        default_factory=dict
    )
    query: Annotated[dict[str, JsonValue], Placeholders] = Field(default_factory=dict)
    body: Annotated[JsonValue, Placeholders] = None
    retries: Integer = Field(default=3, ge=0, le=20)
    start: Command | None = None
    ready: Annotated[str, AfterValidator(_own_path)] | None = None

    answer: JmesPath | None = None
    sources: JmesPath | None = None
    texts: JmesPath | None = None
    scores: JmesPath | None = None
    citations: JmesPath | None = None
    tool_calls: JmesPath | None = None
    messages: JmesPath | None = None
    other_passages: JmesPath | None = None
    reranked: JmesPath | None = None
    prompt_context: JmesPath | None = None
    abstained: JmesPath | None = None
    task_success: JmesPath | None = None
    verified_claims: JmesPath | None = None
    latencies: JmesPath | None = None
    version: JmesPath | None = None
    model: JmesPath | None = None
    input_tokens: JmesPath | None = None
    output_tokens: JmesPath | None = None
    total_tokens: JmesPath | None = None
    cost_usd: JmesPath | None = None
    done: JmesPath | None = None

    icon: ClassVar[str] = "api"

    @property
    def _request(self) -> list[Any]:
        return [templates.PORT.sub("", self.url), self.headers, self.query, self.body]

    @property
    def commands(self) -> list[str]:
        return [*super().commands, *filter(None, [self.start])]

    @property
    def can_be_sharded(self) -> bool:
        return not self.start or bool(templates.PORT.search(self.url))

    def why_no_copy(self) -> str | None:
        if self.start:
            return super().why_no_copy()
        return "both commits would ask the same running service, since the target has no `start`."

    @property
    def paths(self) -> dict[str, str]:
        keys = ("answer", "sources", "texts", "scores", *REPORTED)
        return {key: path for key in keys if (path := getattr(self, key))}

    @model_validator(mode="after")
    def _reads_something(self) -> Self:
        if self.paths and not (self.answer or self.sources or self.texts):
            raise problem_at("answer", "give the path of the answer in the reply.")
        return self

    @model_validator(mode="after")
    def _is_started(self) -> Self:
        needy = {"url": templates.PORT.search(self.url), "ready": self.ready, "replay": self.replay}
        needy["env"] = bool(self.env) and not self.prepare
        for key in (key for key, value in needy.items() if value and not self.start):
            what = "{{port}}" if key == "url" else "this"
            raise problem_at(
                key, f"{what} needs the command that starts it, such as start: node server.js"
            )
        return self

    def _masked(self, key: str, found: list[str]) -> Any:
        value = getattr(self, key)
        if key != "headers":
            return _masked_text(value, found) if isinstance(value, str) else masked(value, found)
        for name, text in self.headers.items():
            if is_credential(name, text):
                found += _parts(text)
        # Any header could be a credential, so only the few known not to be are kept.
        return {n: t if n.lower() in _PLAIN_HEADERS else HIDDEN for n, t in self.headers.items()}

    @field_serializer("url", "headers", "query", "body")
    def _without_secrets(self, value: Any, info: FieldSerializationInfo) -> Any:
        return serialized(value, info, lambda _: self._masked(info.field_name, []))

    def secrets(self) -> list[str]:
        values = {name: templates.variable(name) for name in self._variables}
        found = ["" if is_plain_variable(name, value) else value for name, value in values.items()]
        for value in list(found):
            _masked_text(value, found)
            found += _parts(value)
        for key in ("url", "headers", "query", "body"):
            self._masked(key, found)
        return found + super().secrets()

    def destination(self) -> object:
        """Headers and variables, without the credentials: a new key reaches the same system."""
        headers = {n: text for n, text in self.headers.items() if not _SECRET_HEADER.search(n)}
        request = json.dumps([self.url, headers, self.query, self.body], sort_keys=True)

        def value(found: re.Match[str]) -> str:
            return "" if _SECRET_HEADER.search(found[1]) else templates.variable(found[1])

        return _masked_text(templates.VARIABLE.sub(value, request), [])

    @property
    def _variables(self) -> list[str]:
        return sorted(set(templates.names(self._request, templates.VARIABLE)))

    def require(self, cases: list[Case]) -> None:
        super().require(cases)
        problems = [
            f"target: the environment variable {name} is not set, or is empty. Export it."
            for name in self._variables
            if not templates.variable(name)
        ]
        placeholders = sorted(set(templates.names(self._request, templates.PLACEHOLDER)))
        if not placeholders:
            problems.append(
                "target: every case would send the same request. Put '{{question}}' in the body, "
                "the query or the url."
            )
        for name in placeholders:
            if lacking := [case.id for case in cases if not _has(case, name)]:
                problems.append(
                    f"target: {{{{{name}}}}} has no value in {counted(len(lacking), 'case')}: "
                    f"{some(lacking)}. Fill it in, or name its column: columns: {{{name}: COLUMN}}"
                )
        if problems:
            raise InputError(*problems)
        if not {*placeholders} & {*templates.OF_HISTORY}:
            why = "its request has neither '{{messages}}' nor '{{history}}'"
            notice_no_history(cases, "the service", why)


def _has(case: Case, name: str) -> bool:
    try:
        templates.lookup(case, name)
    except KeyError:
        return False
    return True
