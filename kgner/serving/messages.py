"""The bodies of requests and responses."""

import json
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, create_model

from kgner.document import OPTIONAL_ENTITY_FIELDS, Entity, Section


class TextRequest(BaseModel, extra="forbid"):
    text: str = Field(examples=["否认高血压史"])


class TextsRequest(BaseModel, extra="forbid"):
    texts: list[str] = Field(fail_fast=True)


class ErrorResponse(BaseModel):
    detail: str


class ResponseModels(NamedTuple):
    record: type[BaseModel]
    records: type[BaseModel]
    file_records: type[BaseModel]


def build_response_models() -> ResponseModels:
    """Return the OpenAPI response schemas, with the entity fields that are registered by now."""
    entity_fields: dict[str, Any] = {
        field.name: (field.type, ... if field.default is MISSING else field.default)
        for field in fields(Entity)
        if field.default is not None
    }
    entity_fields |= {name: (kind | None, None) for name, kind in OPTIONAL_ENTITY_FIELDS.items()}
    section_fields: dict[str, Any] = Section.__annotations__
    entity: Any = create_model("Entity", **entity_fields)
    section: Any = create_model("Section", **section_fields)
    record: Any = create_model(
        "Record",
        __doc__="A line of `kgner predict`. Fields without a value are omitted.",
        __config__=ConfigDict(extra="allow"),
        id=(str | None, None),
        text=str,
        entities=list[entity],
        column=(str | None, None),
        sections=(list[section], []),
        predicted=bool,
    )
    records = create_model("Records", records=list[record])
    file_records = create_model("FileRecords", __base__=records, warnings=list[str])
    return ResponseModels(record, records, file_records)


def serialize_json(content: Any) -> bytes:
    """Return `content` as UTF-8 JSON, with each unpaired surrogate as its escape."""
    return json.dumps(content, ensure_ascii=False).encode("utf-8", "backslashreplace")


def build_json_response(content: Any, status: int = 200) -> Response:
    return Response(serialize_json(content), status, media_type="application/json")


async def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Return a 422 response that, unlike FastAPI's, does not quote the input."""
    first = error.errors()[0]
    location = first["loc"][:-1] if first["type"] == "extra_forbidden" else first["loc"]
    detail = f"{'.'.join(map(str, location))}: {first['msg']}. See /openapi.json."
    if isinstance(error.body, bytes):
        detail = "Send JSON, with Content-Type: application/json."
    return build_json_response({"detail": detail}, 422)
