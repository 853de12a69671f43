"""Claude, through Anthropic's SDK: the Messages API, and Message Batches."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, cast

import anthropic
from anthropic.types import Message

from eval_pipeline.llm import provider
from eval_pipeline.llm.options import ModelOptions
from eval_pipeline.llm.provider import Body, Completion, Prompt, Usage
from eval_pipeline.messages.errors import InputError
from eval_pipeline.runtime.calls import CallError, timed_out

DEFAULT_MAX_TOKENS = 4096
"""The API requires a limit."""
BATCH_TIMEOUT_SECONDS = 600

_FAULTS: dict[str | None, Literal["truncated", "too_long", "refused", "unstructured"]] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "too_long",
    "refusal": "refused",
    "schema_enforcement_failed": "unstructured",
}
_PASSING_ERRORS = ("api_error", "overloaded_error", "rate_limit_error", "timeout_error")


class AnthropicApi:
    def __init__(self, options: ModelOptions, timeout: float) -> None:
        self._options, self._timeout = options, timeout
        self._key = provider.api_key(options)
        # Retries are the caller's, which can slow all calls down when one meets a rate limit.
        self._client = client = anthropic.Anthropic(
            api_key=self._key, base_url=options.base_url, timeout=timeout, max_retries=0
        )
        self._messages = client.messages
        self._batches = client.with_options(
            timeout=BATCH_TIMEOUT_SECONDS, max_retries=anthropic.DEFAULT_MAX_RETRIES
        ).messages.batches
        self.endpoint = str(client.base_url)
        self.secrets = [secret for secret in (client.api_key, client.auth_token) if secret]

    @property
    def has_credentials(self) -> bool:
        if self._options.api_key_env:
            return self._key is not None
        return bool(self.secrets or self._client.credentials)

    def body(self, prompt: Prompt) -> Body:
        body: Body = {
            **self._options.sampling,
            "model": self._options.name,
            "max_tokens": self._options.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": [{"role": "user", "content": prompt.text}],
        }
        if prompt.system:
            body["system"] = prompt.system
        if prompt.schema:
            structured = {"format": {"type": "json_schema", "schema": prompt.schema}}
            body["output_config"] = {**body.get("output_config", {}), **structured}
        return body

    def send(self, body: Body) -> Completion:
        rest = dict(body)
        required = {key: rest.pop(key) for key in ("model", "max_tokens", "messages")}
        with self._failures():
            return _completion(self._messages.create(**required, extra_body=rest))

    def start_batch(self, bodies: Mapping[str, Body]) -> str:
        """The batch's id."""
        requests = [{"custom_id": id, "params": body} for id, body in bodies.items()]
        with self._failures():
            return self._batches.create(requests=cast(Any, requests)).id

    def batch_state(self, batch_id: str) -> Literal["running", "ended", "gone"]:
        with self._failures():
            try:
                batch = self._batches.retrieve(batch_id)
            except anthropic.NotFoundError:
                return "gone"
            if batch.processing_status != "ended":
                return "running"
            return "ended" if batch.results_url and not batch.archived_at else "gone"

    def batch_results(self, batch_id: str) -> dict[str, Completion | CallError]:
        """By the id that each request was sent under."""
        results: dict[str, Completion | CallError] = {}
        with self._failures():
            for entry in self._batches.results(batch_id):
                result, id = entry.result, entry.custom_id
                if result.type == "succeeded":
                    results[id] = _completion(result.message)
                elif result.type == "errored":
                    error = result.error.error
                    if error.type == "not_found_error":
                        raise provider.status_failure(self._options, 404, error.message, {})
                    retry = error.type in _PASSING_ERRORS
                    results[id] = CallError(f"{error.type}: {error.message}", retry=retry)
                else:
                    results[id] = CallError(f"its batch request was {result.type}.", retry=True)
        return results

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except anthropic.APITimeoutError:
            raise timed_out(self._timeout) from None
        except anthropic.APIConnectionError as error:
            raise provider.unreachable(error) from None
        except anthropic.APIStatusError as error:
            detail, headers = error.api_message or error.message, error.response.headers
            raise provider.status_failure(
                self._options, error.status_code, detail, headers
            ) from None
        except anthropic.CredentialsError as error:
            raise InputError(f"{self._options.model}: {error}") from None
        except (AttributeError, TypeError, ValueError):  # The SDK does not validate replies.
            raise provider.not_the_api() from None


def _completion(message: Message) -> Completion:
    text = "".join(block.text for block in message.content if block.type == "text")
    used = message.usage
    read, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
    usage = Usage(used.input_tokens + read + written, int(used.output_tokens), read, written)
    return Completion(text, message.model, usage, _FAULTS.get(message.stop_reason))
