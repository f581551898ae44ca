"""What the tagging server and the review server share: the guard and the static files."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse

from kgner import __version__
from kgner.serving import limits, messages
from kgner.serving.guard import RequestGuardMiddleware

STATIC_DIRECTORY = Path(__file__).with_name("static")
# Explicit, because `mimetypes` reads the Windows registry, which may map .js to text/plain.
MEDIA_TYPES = {
    ".html": "text/html",
    ".svg": "image/svg+xml",
    ".css": "text/css",
    ".js": "text/javascript",
}


def create_base_app(
    home_page: str, token: str | None, queue: int = limits.MAX_PENDING_REQUESTS, **options: Any
) -> FastAPI:
    """Return a guarded application that serves `home_page` at /. `options` go to FastAPI."""
    app = FastAPI(
        title="kgner",
        version=__version__,
        # These pages load scripts from the internet, and telemetry can carry a request's text.
        docs_url=None,
        redoc_url=None,
        telemetry={"exclude": lambda scope: True, "auto_configure": False},
        exception_handlers={RequestValidationError: messages.handle_validation_error},
        responses={"4XX": {"model": messages.ErrorResponse, "description": "Refused"}},
        **options,
    )
    app.add_middleware(RequestGuardMiddleware, token=token, queue=queue)
    paths = [*STATIC_DIRECTORY.iterdir(), *(STATIC_DIRECTORY.parents[1] / "views").iterdir()]
    static_files = {path.name: path for path in paths if path.suffix in MEDIA_TYPES}

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        """Report that the server is up. This needs no token, and bypasses the queue."""
        return {"status": "UP"}

    @app.get("/", include_in_schema=False)
    def get_home_page() -> Response:
        return get_static_file(home_page)

    @app.get("/static/{name}", include_in_schema=False)
    def get_static_file(name: str) -> Response:
        if not (path := static_files.get(name)):
            raise HTTPException(404)
        return FileResponse(path, media_type=MEDIA_TYPES[path.suffix])

    return app
