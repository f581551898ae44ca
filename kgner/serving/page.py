"""The routes of the page that reads pasted texts and dropped files."""

from base64 import b64encode
from collections.abc import AsyncIterator
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Form, Request, Response, UploadFile
from fastapi.responses import StreamingResponse

from kgner.document import Document
from kgner.serving import uploads
from kgner.serving.batcher import RequestBatcher
from kgner.serving.messages import TextRequest, serialize_json
from kgner.views.layout import Language
from kgner.views.markup import render_documents

MAX_RECORDS_ON_PAGE = 200


def create_router(batcher: RequestBatcher, upload_limiter: CapacityLimiter) -> APIRouter:
    """Return routes that respond with JSON Lines: progress updates, and then the result."""
    router = APIRouter(prefix="/page", include_in_schema=False)

    async def stream_result(
        request: Request, upload: uploads.PageUpload, language: Language
    ) -> Response:
        documents = upload.documents
        chunks = batcher.tag_chunks(
            [] if upload.is_labelled else documents, request.is_disconnected
        )
        # The first chunk is awaited here, so that a refusal still has its HTTP status.
        tagged = await anext(chunks, documents)

        async def generate_lines() -> AsyncIterator[bytes]:
            try:
                async for chunk in chunks:
                    tagged.extend(chunk)
                    yield serialize_json({"done": len(tagged), "total": len(documents)}) + b"\n"
            finally:
                await chunks.aclose()
            result = await to_thread.run_sync(_build_result, tagged, upload, language)
            yield serialize_json(result) + b"\n"

        return StreamingResponse(generate_lines(), media_type="application/x-ndjson")

    @router.post("/text")
    async def render_text(
        body: TextRequest, request: Request, language: Language = None
    ) -> Response:
        upload = uploads.PageUpload([Document(body.text)], [], {})
        return await stream_result(request, upload, language)

    @router.post("/file")
    async def render_file(
        request: Request,
        file: UploadFile,
        column: Annotated[list[str] | None, Form()] = None,
        encoding: Annotated[str | None, Form()] = None,
        language: Language = None,
    ) -> Response:
        upload = await to_thread.run_sync(
            uploads.read_page_upload, file, column or [], encoding or None, limiter=upload_limiter
        )
        return await stream_result(request, upload, language)

    return router


def _build_result(
    documents: list[Document], upload: uploads.PageUpload, language: Language
) -> dict[str, Any]:
    table = b64encode(uploads.build_workbook(documents, upload.warnings)).decode()
    return {
        "html": "".join(render_documents(documents, language, MAX_RECORDS_ON_PAGE)),
        "table": table,
        "shown_count": min(len(documents), MAX_RECORDS_ON_PAGE),
        "record_count": len(documents),
        "columns": list(upload.columns.items()),
        "is_labelled": upload.is_labelled,
        "warnings": upload.warnings,
    }
