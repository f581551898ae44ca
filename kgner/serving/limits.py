"""The server's limits, and the errors for requests that exceed them."""

from fastapi import HTTPException

MAX_BODY_BYTES = 16_000_000
BODY_TIMEOUT_SECONDS = 60
MAX_RECORDS = 20_000
MAX_CHARACTERS = 1_000_000
MAX_PENDING_REQUESTS = 128
MAX_PENDING_CHARACTERS = 2 * MAX_CHARACTERS
MIN_TOKEN_LENGTH = 16

_SIZE_ADVICE = "Split it, or use kgner predict, which takes any amount."


def make_queue_full_error() -> HTTPException:
    return HTTPException(429, "The queue is full. Try again shortly.", {"Retry-After": "1"})


def check_body_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES / 1e6:g} MB"
        raise HTTPException(413, f"A request or upload may have at most {limit}. {_SIZE_ADVICE}")


def check_request_size(record_count: int, character_count: int) -> None:
    if record_count > MAX_RECORDS or character_count > MAX_CHARACTERS:
        limit = f"{MAX_RECORDS:,} records and {MAX_CHARACTERS:,} characters"
        raise HTTPException(413, f"A request may hold at most {limit}. {_SIZE_ADVICE}")
