"""The one Label Studio that the operator has set. No other address is ever asked for anything."""

import json
from collections.abc import AsyncGenerator
from itertools import count
from typing import Any

import httpx

from reground_core import limits
from reground_core.errors import InputError, LimitError, ModelError
from reground_core.http.client import connection, reaching
from reground_core.images import from_base64

REDIRECTS = 5
TIMEOUT_SECONDS = 30
FIRST_PAGE, PAGE = 10, 100
_ANNOTATED = {"filter": "filter:tasks:total_annotations", "operator": "greater", "type": "Number", "value": 0}
_NEWEST_FIRST = json.dumps(
    {"filters": {"conjunction": "and", "items": [_ANNOTATED]}, "ordering": ["-tasks:updated_at"]}
)


class Connection:
    def __init__(self, url: str, token: str | None) -> None:
        self._http = httpx.AsyncClient(base_url=connection(url, token)["base_url"], timeout=TIMEOUT_SECONDS)
        # A personal access token is a JWT, which is traded for short-lived ones. A legacy token is sent as it is.
        self._personal = token if token and token.count(".") == 2 else None
        self._authorization = {"Authorization": f"Token {token}"} if token and not self._personal else {}

    async def picture(self, address: str) -> bytes:
        return from_base64(address) if address.startswith("data:") else await self._get(address)

    async def annotated_tasks(self, project: int) -> AsyncGenerator[tuple[list[dict[str, Any]], int]]:
        """Pages of tasks, the last changed first, each with the number of all. A small first page is often enough."""
        for page in count():
            query = {"page": page or 1, "page_size": PAGE if page else FIRST_PAGE, "query": _NEWEST_FIRST}
            address = httpx.URL("api/tasks/", params={"project": project, "fields": "all", **query})
            try:
                listed = json.loads(await self._get(str(address)))
                tasks, total = listed["tasks"], listed["total"]
            except ValueError, KeyError, TypeError:
                raise ModelError("REGROUND_LABEL_STUDIO_URL does not answer as Label Studio does") from None
            yield tasks, total
            if (page * PAGE or FIRST_PAGE) >= total:
                return

    async def _get(self, address: str) -> bytes:
        url, signed_in = self._http.base_url, False
        for _ in range(REDIRECTS + 1):
            url = self._own(url, address)
            with reaching(self._http.base_url):
                async with self._http.stream("GET", url, headers=self._authorization) as response:
                    if response.is_success:
                        return await _limited(response)
                if response.has_redirect_location:
                    address = response.headers["location"]
                elif response.status_code == 401 and self._personal and not signed_in:
                    address, signed_in = str(url), True
                    await self._sign_in()
                else:
                    raise _refusal(response)
        raise InputError(f"Label Studio redirects {url.path} again and again")

    def _own(self, start: httpx.URL, address: str) -> httpx.URL:
        try:
            url, own = start.join(address), self._http.base_url
        except httpx.InvalidURL, ValueError:
            raise InputError("a picture's address does not parse") from None
        if (url.scheme, url.netloc) != (own.scheme, own.netloc):
            raise InputError(f"pictures are fetched only from REGROUND_LABEL_STUDIO_URL, not {url.scheme}://{url.host}")
        return url

    async def _sign_in(self) -> None:
        response = await self._http.post("api/token/refresh/", json={"refresh": self._personal})
        if not response.is_success:
            raise _refusal(response)
        self._authorization = {"Authorization": f"Bearer {response.json()['access']}"}


def _refusal(response: httpx.Response) -> Exception:
    message = f"Label Studio answered {response.status_code} for {response.url.path}"
    if response.status_code == 401:
        return ModelError(f"{message}: check REGROUND_LABEL_STUDIO_TOKEN")
    return ModelError(message) if response.is_server_error else InputError(message)


async def _limited(response: httpx.Response) -> bytes:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > limits.REQUEST_BYTES:
            raise LimitError(f"{response.url.path} is over the limit of {limits.REQUEST_BYTES // 10**6} MB")
    return bytes(content)
