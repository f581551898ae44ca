import asyncio
from types import SimpleNamespace

import pytest
from fastapi import HTTPException
from starlette.requests import ClientDisconnect

from kgner.document import Document, Entity
from kgner.serving import limits
from kgner.serving.batcher import CHUNK_CHARACTERS, RequestBatcher

LONG_TEXT = "长" * CHUNK_CHARACTERS


def send_requests(*requests, disconnected=False):
    """Send `requests` concurrently. Return each one's labels or error, and the batches."""
    batches = []

    def tag_documents(documents):
        texts = [document.text for document in documents]
        batches.append([text[0] for text in texts])
        if "坏" in texts:
            raise ValueError
        return (Document(text, [Entity(0, 1, text[0])]) for text in texts)

    async def is_disconnected():
        return disconnected

    async def send_request(batcher, texts):
        documents = await batcher.tag_documents(list(map(Document, texts)), is_disconnected)
        return [document.entities[0].label for document in documents]

    async def send_all():
        batcher = RequestBatcher(SimpleNamespace(pipe=tag_documents))
        sending = (send_request(batcher, texts) for texts in requests)
        return await asyncio.gather(*sending, return_exceptions=True)

    return asyncio.run(send_all()), batches


def test_concurrent_requests_share_batch_and_get_own_results():
    assert send_requests(["甲", "乙"], ["丙"]) == ([["甲", "乙"], ["丙"]], [["甲", "乙", "丙"]])


def test_large_request_is_split_across_batches():
    assert send_requests([LONG_TEXT] * 3, ["甲"]) == (
        [["长"] * 3, ["甲"]],
        [["长", "甲"], ["长"], ["长"]],
    )


def test_error_fails_only_the_request_that_caused_it():
    (before, failed, after), _ = send_requests(["甲"], ["坏"], ["乙"])
    assert (before, type(failed), after) == (["甲"], ValueError, ["乙"])


def test_tagging_stops_when_client_disconnects():
    [result], batches = send_requests([LONG_TEXT] * 3, disconnected=True)
    assert (type(result), batches) == (ClientDisconnect, [["长"]])


@pytest.mark.parametrize(("text", "refused"), [("丙", False), ("丙丙", True)])
def test_pending_characters_are_limited(monkeypatch, text, refused):
    monkeypatch.setattr(limits, "MAX_PENDING_CHARACTERS", 3)
    (_, result), _ = send_requests(["甲乙"], [text])
    assert (isinstance(result, HTTPException) and result.status_code == 429) == refused
