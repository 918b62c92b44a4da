import httpx
import pytest
from starlette.responses import PlainTextResponse

from reground_core.http.guard import Guard


@pytest.mark.parametrize(
    ("given", "status"),
    [
        ({"auth": ("anyone", "a:key")}, 200),
        ({"auth": ("a:key", "")}, 401),
        ({"auth": ("anyone", "wrong")}, 401),
        ({"auth": ("a proxy's user", "password"), "headers": {"x-api-key": "a:key"}}, 200),
        ({"headers": {"authorization": "Basic a:key"}}, 401),
        ({"headers": {"authorization": b"Basic \xe9"}}, 401),
    ],
)
async def test_the_key_may_be_a_basic_password_but_is_never_asked_for_as_one(given, status):
    transport = httpx.ASGITransport(Guard(PlainTextResponse("in"), "a:key", 10, ()))
    async with httpx.AsyncClient(transport=transport) as client:
        response = await client.get("http://localhost/", **given)
    assert (response.status_code, response.headers.get("www-authenticate", "Bearer")) == (status, "Bearer")
