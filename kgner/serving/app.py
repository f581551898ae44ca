"""The ASGI application and its routes."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, FastAPI, Form, Request, Response, UploadFile

from kgner.document import Document
from kgner.io.jsonl import to_record
from kgner.knowledge.facts import describe
from kgner.pipeline import Pipeline
from kgner.serving import label_studio, limits, messages, page, uploads
from kgner.serving.base_app import create_base_app
from kgner.serving.batcher import RequestBatcher
from kgner.serving.messages import TextRequest, TextsRequest, build_json_response

# The tagged documents of an upload, and the reader's warnings.
TaggedUpload = tuple[list[Document], list[str]]


def create_app(
    pipeline: Pipeline,
    model_version: str = "kgner",
    token: str | None = None,
    queue: int = limits.MAX_PENDING_REQUESTS,
) -> FastAPI:
    """Return an ASGI application that runs `pipeline`. Without `token`, it serves localhost."""
    summary = "Named entities in Chinese medical text. Offsets count code points."
    app = create_base_app("index.html", token, queue, summary=summary)
    batcher = RequestBatcher(pipeline.load())
    # One upload is read at a time, because a workbook may decompress to far more than its size.
    upload_limiter = CapacityLimiter(1)
    app.include_router(_create_router(batcher, upload_limiter))
    app.include_router(page.create_router(batcher, upload_limiter))
    app.include_router(label_studio.create_router(batcher, model_version))
    return app


def _create_router(batcher: RequestBatcher, upload_limiter: CapacityLimiter) -> APIRouter:
    router, models = APIRouter(), messages.build_response_models()

    async def tag_upload(
        request: Request,
        file: UploadFile,
        column: Annotated[list[str] | None, Form(description="May be repeated.")] = None,
        format: Annotated[str | None, Form()] = None,
        encoding: Annotated[str | None, Form()] = None,
    ) -> TaggedUpload:
        warnings: list[str] = []
        options = list(filter(None, column or ())), format or None, encoding or None
        documents = await to_thread.run_sync(
            uploads.read_upload, file, *options, warnings, limiter=upload_limiter
        )
        return await batcher.tag_documents(documents, request.is_disconnected), warnings

    @router.post("/tag", response_model=models.record)
    async def tag_text(body: TextRequest, request: Request) -> Response:
        """Return the record of one text."""
        [document] = await batcher.tag_documents([Document(body.text)], request.is_disconnected)
        return build_json_response(to_record(document))

    @router.post("/tag/many", response_model=models.records)
    async def tag_texts(body: TextsRequest, request: Request) -> Response:
        """Return one record for each text, in order."""
        limits.check_request_size(len(body.texts), 0)
        documents = list(map(Document, body.texts))
        documents = await batcher.tag_documents(documents, request.is_disconnected)
        return build_json_response({"records": list(map(to_record, documents))})

    @router.post("/tag/file", response_model=models.file_records)
    def tag_file(upload: Annotated[TaggedUpload, Depends(tag_upload)]) -> Response:
        """Tag any file that `kgner predict` reads. The form's fields are that command's options."""
        documents, warnings = upload
        records = list(map(to_record, documents))
        return build_json_response({"records": records, "warnings": warnings})

    @router.post("/facts")
    def get_facts(body: TextRequest) -> dict[str, list[str]]:
        """Return the shipped graph's facts about a character or a term, by relation."""
        return describe(body.text)

    return router
