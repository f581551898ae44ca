"""Running the application on a socket until a signal stops it."""

import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import uvicorn
from fastapi import FastAPI

from kgner.errors import KgnerError
from kgner.io.textfile import decode_filename
from kgner.pipeline import Pipeline
from kgner.serving import limits
from kgner.serving.app import create_app
from kgner.serving.guard import is_loopback

log = logging.getLogger("kgner")


def serve(
    pipeline: Pipeline,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    queue: int = limits.MAX_PENDING_REQUESTS,
    ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Serve until SIGINT or SIGTERM, then finish pending requests. `port` 0 is any free port."""

    @contextmanager
    def open_app() -> Iterator[FastAPI]:
        pipeline("预热")  # Load lazy resources before the first request.
        yield create_app(pipeline, _get_model_version(pipeline), token, queue)

    run_app(open_app(), host, port, token, ready)


def run_app(
    app_context: AbstractContextManager[FastAPI],
    host: str,
    port: int,
    token: str | None,
    ready: Callable[[str], None],
) -> None:
    """Check `token` and bind the port, then enter `app_context` and serve its application."""
    _check_token(host, token)
    with _create_listener(host, port) as listener, app_context as app:
        # An access log would hold whatever a client puts in a URL.
        config = uvicorn.Config(
            app, access_log=False, log_config=None, ws="none", timeout_keep_alive=75
        )
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def _check_token(host: str, token: str | None) -> None:
    if token is None and is_loopback(host):
        return
    if len(token or "") < limits.MIN_TOKEN_LENGTH:
        reason = "The token is too short" if token else f"Other machines can reach {host}"
        raise KgnerError(
            f"{reason}. Set KGNER_TOKEN to {limits.MIN_TOKEN_LENGTH} or more random characters, "
            'such as those of: python -c "import secrets; print(secrets.token_urlsafe())"'
        )
    if not is_loopback(host):
        log.warning("Texts and the token cross the network unencrypted. Put a TLS proxy in front.")


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise KgnerError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Use another --host or --port."
        ) from error
    # Connections inherit this. Without it, a short response waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _get_model_version(pipeline: Pipeline) -> str:
    """Return the model's name and modification time. Label Studio caches predictions by it."""
    name = "kgner" if pipeline.model else "kgner-terms"
    if pipeline.model_directory:
        name = decode_filename(pipeline.model_directory.resolve().name)
    modified = max((path.stat().st_mtime for path in pipeline.paths), default=None)
    return name + (time.strftime("-%Y%m%d-%H%M%S", time.gmtime(modified)) if modified else "")
