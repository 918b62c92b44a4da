"""The page's own files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

FILES = {file.name: file for file in Path(__file__).with_name("static").iterdir()}
# Not left to `mimetypes`: Windows' registry can call a script plain text, and a browser then refuses it.
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {"Cache-Control": "no-cache", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}
NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
PAGE_POLICY = (
    f"{NOTHING}; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; frame-src 'self'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'"
)
REPORT_POLICY = f"{NOTHING}; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


def router(only_run: str | None = None) -> APIRouter:
    """With `only_run`, the page shows the review of that run and nothing else."""
    routes = APIRouter(include_in_schema=False)

    @routes.get("/")
    def page() -> Response:
        return static("index.html")

    @routes.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in FILES:
            raise HTTPException(404, "there is no such file")
        headers = HEADERS | {"Content-Security-Policy": REPORT_POLICY if name == "report.html" else PAGE_POLICY}
        return Response(FILES[name].read_bytes(), headers=headers, media_type=TYPES.get(FILES[name].suffix))

    @routes.get("/web/about")
    async def about() -> dict[str, str | None]:
        return {"only_run": only_run}

    return routes
