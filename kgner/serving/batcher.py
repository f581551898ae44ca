"""One thread runs the pipeline. Requests that arrive while it runs form its next batch."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from starlette.requests import ClientDisconnect

from kgner.document import Document
from kgner.model.inference.preprocessor import batch_by_size
from kgner.pipeline import BATCH_CHARACTERS, Pipeline, batch_documents
from kgner.serving import limits

# The most characters of one request in a batch, so that a large request does not block others.
CHUNK_CHARACTERS = 8_192


class PendingRequest(NamedTuple):
    documents: list[Document]
    result: asyncio.Future[list[Document]]


class RequestBatcher:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._executor = ThreadPoolExecutor(1, "kgner-tagger")
        self._queue: list[PendingRequest] = []
        self._worker: asyncio.Task[None] | None = None
        self._pending_characters = 0

    async def tag_documents(
        self, documents: Sequence[Document], is_disconnected: Callable[[], Awaitable[bool]]
    ) -> list[Document]:
        """Return the tagged documents. Raise ClientDisconnect once `is_disconnected` is true."""
        return [x async for chunk in self.tag_chunks(documents, is_disconnected) for x in chunk]

    async def tag_chunks(
        self, documents: Sequence[Document], is_disconnected: Callable[[], Awaitable[bool]]
    ) -> AsyncGenerator[list[Document]]:
        """Yield the result of `tag_documents` in chunks, each as soon as it is tagged."""
        size = _count_characters(documents)
        limits.check_request_size(len(documents), size)
        if self._pending_characters + size > limits.MAX_PENDING_CHARACTERS:
            raise limits.make_queue_full_error()
        self._pending_characters += size
        try:
            for index, chunk in enumerate(batch_documents(documents, CHUNK_CHARACTERS)):
                if index and await is_disconnected():
                    raise ClientDisconnect
                yield await self._submit_chunk(chunk)
        finally:
            self._pending_characters -= size

    async def _submit_chunk(self, documents: list[Document]) -> list[Document]:
        request = PendingRequest(documents, asyncio.get_running_loop().create_future())
        self._queue.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._process_queue())
        # A cancelled request must not cancel the future that the worker will resolve.
        return await asyncio.shield(request.result)

    async def _process_queue(self) -> None:
        while self._queue:
            sized = [(request, _count_characters(request.documents)) for request in self._queue]
            self._queue = []
            for batch in batch_by_size(sized, BATCH_CHARACTERS):
                await self._process_batch(batch)

    async def _process_batch(self, batch: list[PendingRequest]) -> None:
        documents = [document for request in batch for document in request.documents]
        try:
            future = self._executor.submit(lambda: list(self._pipeline.pipe(documents)))
            tagged = iter(await asyncio.wrap_future(future))
        except Exception as error:
            if len(batch) == 1:
                batch[0].result.set_exception(error)
                return
            for request in batch:  # Only the request that caused the error should fail.
                await self._process_batch([request])
        else:
            for request in batch:
                request.result.set_result(list(islice(tagged, len(request.documents))))


def _count_characters(documents: Sequence[Document]) -> int:
    return sum(len(document.text) for document in documents)
