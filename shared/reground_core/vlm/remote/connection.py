"""One model on one server: its key, its limits, and its failures as ours. The `openai` client does the retrying."""

import asyncio
import os
from typing import Any
from urllib.parse import urlsplit

import openai
from pydantic import BaseModel, ValidationError

from reground_core.errors import InputError, ModelError, UnavailableError, explain
from reground_core.settings import ModelSpec, Settings
from reground_core.vlm.remote.answers import Completion
from reground_core.vlm.remote.failures import Complaint, failure

OPENAI_URL = "https://api.openai.com/v1"
RETRIES = 4
CONNECT_SECONDS = 10


class Connection:
    def __init__(self, spec: ModelSpec, settings: Settings, served_as: str | None = None) -> None:
        if spec.backend == "vllm" and not spec.url:
            raise InputError("the vllm back end needs its server's URL: set REGROUND_VLM_URL or --vlm-url")
        self.model, self.url = served_as or spec.model, _api_root(spec.url or OPENAI_URL)
        self._key = spec.api_key.get_secret_value().strip() if spec.api_key else ""
        if self.url == OPENAI_URL:
            self._key = self._key or os.environ.get("OPENAI_API_KEY", "").strip()
            if not self._key:
                raise InputError("set OPENAI_API_KEY for OpenAI's models, or give the URL of another server")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"the key for {self.url} has characters that no HTTP header can carry")
        self._slots = asyncio.Semaphore(settings.vlm_concurrency)
        self._client = openai.AsyncOpenAI(
            base_url=self.url,
            api_key=self._key or "none",
            default_headers={} if self.url == OPENAI_URL else _without_openai_account(self._key),
            timeout=openai.Timeout(settings.vlm_timeout, connect=min(CONNECT_SECONDS, settings.vlm_timeout)),
            max_retries=RETRIES,
            http_client=openai.DefaultAsyncHttpxClient(event_hooks={"response": [self._retry_only_outages]}),
        )

    async def complete(self, body: dict[str, Any], path: str = "/chat/completions") -> Completion:
        completion = await self.request(path, Completion, {"model": self.model} | body)
        for choice in completion.choices:
            if choice.message.refusal or (choice.finish_reason or "").startswith("content_filter"):
                raise InputError(f"{self.model} declined: {self._clean(choice.message.refusal or 'content filter')}")
        completion.choices.sort(key=lambda choice: choice.index)
        return completion

    async def request[T: BaseModel](self, path: str, kind: type[T], body: dict[str, Any] | None = None) -> T:
        """A POST, or with no `body` a GET. Errors are not chained: the client's own may quote the key."""
        try:
            async with self._slots:
                if body is None:
                    return kind.model_validate_json(await self._client.get(path, cast_to=bytes))
                return kind.model_validate_json(await self._client.post(path, cast_to=bytes, body=body))
        except openai.APITimeoutError:
            raise UnavailableError(f"{self.url} did not answer in time (REGROUND_VLM_TIMEOUT)") from None
        except openai.APIConnectionError:
            raise UnavailableError(f"cannot reach the model server at {self.url}") from None
        except openai.APIStatusError as error:
            raise self._failure(error.response) from None
        except ValidationError as error:
            raise ModelError(f"{self.url}{path} does not answer as OpenAI's API does: {explain(error)}") from None

    async def _retry_only_outages(self, response: Any) -> None:
        """The client would try any 429 or 5xx again. It obeys this header."""
        if response.is_error:
            await response.aread()
            if not isinstance(self._failure(response), UnavailableError):
                response.headers["x-should-retry"] = "false"

    def _failure(self, response: Any) -> Exception:
        try:
            body = response.json()
        except ValueError:
            body = response.text
        if isinstance(body, dict):
            body = body.get("error") or body
        error = body if isinstance(body, dict) else {"message": body or "no reason given"}
        status, said = response.status_code, error.get("message") or error.get("detail") or error
        # The answer to a wrong key often quotes a part of it.
        reason = "the API key is missing or wrong" if status == 401 else self._clean(str(said))
        field = str(error["param"]) if error.get("param") else None
        complaint = Complaint(status, reason, field, f"{error.get('code')} {error.get('type')}")
        return failure(f"{self.url} answered {status} for {self.model}: {reason}", complaint)

    def _clean(self, text: str) -> str:
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:300]


def _api_root(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.strip().isprintable()
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError("a model server's URL is like http://host:8000/v1, with no password or query in it")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/') or '/v1'}"


def _without_openai_account(key: str) -> dict[str, Any]:
    """The client fills headers from `OPENAI_*` variables, which are no other server's business."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    names = [name for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name.lower() != "authorization"]
    return dict.fromkeys(names, openai.Omit()) | {"Authorization": f"Bearer {key or 'none'}"}
