"""OpenAI and the servers that copy its Chat Completions API, through OpenAI's SDK."""

import openai
from openai.types.chat import ChatCompletion

from eval_pipeline.llm import provider
from eval_pipeline.llm.options import ModelOptions
from eval_pipeline.llm.provider import Body, Completion, Prompt, Usage
from eval_pipeline.runtime.calls import timed_out

NO_KEY = "none"
"""The SDK insists on a key, also for a local server that takes none."""


class OpenAiApi:
    def __init__(self, options: ModelOptions, timeout: float) -> None:
        self._options, self._timeout = options, timeout
        key = provider.api_key(options)
        # Retries are the caller's, which can slow all calls down when one meets a rate limit.
        self._client = openai.OpenAI(
            api_key=key or NO_KEY, base_url=options.base_url, timeout=timeout, max_retries=0
        )
        self._completions = self._client.chat.completions
        self._hosted = f".{self._client.base_url.host}".endswith((".openai.com", ".azure.com"))
        self.endpoint = str(self._client.base_url)
        self.secrets = [key] if key else []

    @property
    def has_credentials(self) -> bool:
        return bool(self.secrets) or not (self._hosted or self._options.api_key_env)

    def body(self, prompt: Prompt) -> Body:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        body: Body = {
            **self._options.sampling,
            "model": self._options.name,
            "messages": [*system, {"role": "user", "content": prompt.text}],
        }
        if limit := self._options.max_tokens:
            # OpenAI's reasoning models refuse the older name, and Ollama ignores the newer.
            body["max_completion_tokens" if self._hosted else "max_tokens"] = limit
        if prompt.schema:
            schema = {"name": "verdict", "strict": True, "schema": prompt.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def send(self, body: Body) -> Completion:
        rest = dict(body)
        required = {key: rest.pop(key) for key in ("model", "messages")}
        try:
            return _completion(self._completions.create(**required, extra_body=rest))
        except openai.APITimeoutError:
            raise timed_out(self._timeout) from None
        except openai.APIConnectionError as error:
            raise provider.unreachable(error) from None
        except openai.APIStatusError as error:
            # An empty account is reported as a rate limit, but no wait cures it.
            status = 402 if error.code == "insufficient_quota" else error.status_code
            said = error.body.get("message") if isinstance(error.body, dict) else error.body
            detail, headers = str(said or error.message), error.response.headers
            raise provider.status_failure(self._options, status, detail, headers) from None
        except (AttributeError, TypeError, ValueError, IndexError):  # Replies are not validated.
            raise provider.not_the_api() from None

    def close(self) -> None:
        self._client.close()


def _completion(reply: ChatCompletion) -> Completion:
    choice, used, usage = reply.choices[0], reply.usage, None
    if used and used.prompt_tokens and used.completion_tokens is not None:
        details = used.prompt_tokens_details
        read = min((details and details.cached_tokens) or 0, used.prompt_tokens)
        usage = Usage(used.prompt_tokens, used.completion_tokens, read)
    message = choice.message
    completion = Completion("".join(message.content or message.refusal or ""), reply.model, usage)
    if choice.finish_reason == "length":
        return completion._replace(fault="truncated")
    if message.refusal or choice.finish_reason == "content_filter":
        return completion._replace(fault="refused")
    return completion
