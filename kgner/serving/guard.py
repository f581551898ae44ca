"""Access control, limits and error logging for every request."""

import asyncio
import base64
import ipaddress
import logging
import secrets
import traceback
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgner.serving import limits

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
]

log = logging.getLogger("kgner")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class RequestGuardMiddleware:
    def __init__(self, app: ASGIApp, token: str | None, queue: int) -> None:
        self._app, self._token, self._free_slots = app, token, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        response_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started, message["headers"] = True, [*message["headers"], *_HEADERS]
            await send(message)

        try:
            return await self._handle_request(scope, receive, send_with_headers)
        except ClientDisconnect:
            http_error = HTTPException(400, "The client disconnected.")
        except HTTPException as error:
            http_error = error
        except Exception as error:
            # The message may quote patient text. The type and the stack frames cannot.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request failed with %s:\n%s", type(error).__name__, frames)
            http_error = HTTPException(500, "The server failed. Its log says where.")
        if not response_started:
            body = {"detail": http_error.detail}
            await JSONResponse(body, http_error.status_code, http_error.headers)(
                scope, receive, send_with_headers
            )

    async def _handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if scope["path"] != "/health":
            self._check_caller(headers)
        if scope["method"] != "POST":
            return await self._app(scope, receive, send)
        _check_origin(headers)
        if (content_length := headers.get("content-length", "")).isdecimal():
            limits.check_body_size(int(content_length))
        if not self._free_slots:
            raise limits.make_queue_full_error()
        self._free_slots -= 1
        try:
            await self._app(scope, _limit_body(receive), send)
        finally:
            self._free_slots += 1

    def _check_caller(self, headers: Headers) -> None:
        if not self._token:
            # DNS rebinding can resolve a page's host to 127.0.0.1, but cannot change `Host`.
            if not is_loopback(_get_host_name(headers)):
                raise HTTPException(421, "Use localhost, or start the server with KGNER_TOKEN.")
        elif not secrets.compare_digest(_get_request_token(headers), self._token.encode()):
            raise HTTPException(
                401,
                "Send the token as Authorization: Bearer TOKEN, or as the password of any user.",
                {"WWW-Authenticate": 'Basic realm="kgner", charset="UTF-8"'},
            )


def _get_host_name(headers: Headers) -> str:
    try:
        return urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _get_request_token(headers: Headers) -> bytes:
    """Return the bearer token, or the Basic password, which browsers and Label Studio send."""
    scheme, _, credentials = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials
    try:
        return base64.b64decode(credentials).partition(b":")[2] * (scheme.lower() == b"basic")
    except ValueError:
        return b""


def _check_origin(headers: Headers) -> None:
    """Refuse cross-site requests, to which a browser would add the saved password."""
    origin, is_same_origin = headers.get("origin"), headers.get("sec-fetch-site") == "same-origin"
    if origin and not is_same_origin and origin.partition("://")[2] != headers.get("host"):
        raise HTTPException(403, "Pages of other sites may not use this server.")


def _limit_body(receive: Receive) -> Receive:
    """Wrap `receive` with a size limit and a timeout, so that a stalled client frees its slot."""
    deadline: float | None = asyncio.get_running_loop().time() + limits.BODY_TIMEOUT_SECONDS
    byte_count = 0

    async def receive_within_limits() -> Message:
        nonlocal deadline, byte_count
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            detail = f"The body did not arrive within {limits.BODY_TIMEOUT_SECONDS} s."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        byte_count += len(message.get("body", b""))
        limits.check_body_size(byte_count)
        if not message.get("more_body"):
            deadline = None
        return message

    return receive_within_limits
