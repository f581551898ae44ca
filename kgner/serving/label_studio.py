"""Label Studio's ML-backend protocol, for pre-annotation. Its offsets count code points too."""

import logging
from collections import Counter
from statistics import fmean
from typing import Any, NamedTuple
from xml.etree import ElementTree

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from kgner.document import Document
from kgner.io.formats.label_studio import to_result
from kgner.serving.batcher import RequestBatcher
from kgner.serving.messages import build_json_response

MAX_CONFIG_LENGTH = 1_000_000

log = logging.getLogger("kgner")


class LabelStudioTask(BaseModel):
    data: dict[str, Any]


class PredictionRequest(BaseModel):
    tasks: list[LabelStudioTask] = Field(fail_fast=True)
    label_config: str = Field(max_length=MAX_CONFIG_LENGTH)


class LabelingConfig(NamedTuple):
    """The <Text> tag's name and key in a task's data, and the <Labels> tag of each type."""

    name: str
    key: str
    controls: dict[str, str]


def create_router(batcher: RequestBatcher, model_version: str) -> APIRouter:
    router = APIRouter(prefix="/label-studio", tags=["Label Studio"])

    @router.get("/health")
    async def get_backend_health() -> dict[str, str]:
        return {"status": "UP"}

    @router.post("/setup")
    async def set_up_backend() -> dict[str, str]:
        """Return the model version. The body, which holds a Label Studio token, is not read."""
        return {"model_version": model_version}

    @router.post("/predict")
    async def predict_tasks(body: PredictionRequest, request: Request) -> Response:
        config = _parse_config(body.label_config)
        documents = [_create_document(task, config, n) for n, task in enumerate(body.tasks, 1)]
        documents = await batcher.tag_documents(documents, request.is_disconnected)
        label_counts = Counter(
            entity.label for document in documents for entity in document.entities
        )
        for label in sorted(label_counts.keys() - config.controls.keys()):
            log.warning(
                'Label Studio has no <Label value="%s">. Left out: %d.', label, label_counts[label]
            )
        results = [_build_prediction(document, config, model_version) for document in documents]
        return build_json_response({"results": results})

    @router.post("/webhook")
    async def ignore_webhook() -> dict[str, str]:
        """Acknowledge an annotation event. The server does not train on annotations."""
        return {"status": "ignored"}

    return router


def _parse_config(xml: str) -> LabelingConfig:
    try:
        view = ElementTree.fromstring(xml)
    except (ElementTree.ParseError, ValueError):
        raise HTTPException(400, "label_config is not well-formed XML.") from None
    controls: dict[str, dict[str, str]] = {}
    for labels in view.iter("Labels"):
        # An export holds a label's alias if it has one, so a model may have learnt either.
        names = (label.get(key, "") for label in labels.iter("Label") for key in ("value", "alias"))
        label_controls = controls.setdefault(labels.get("toName", ""), {})
        label_controls.update(dict.fromkeys(names, labels.get("name", "")))
    for text in view.iter("Text"):
        if controls.get(name := text.get("name", "")) and text.get("valueType") != "url":
            return LabelingConfig(name, text.get("value", "").removeprefix("$"), controls[name])
    raise HTTPException(
        400, "label_config needs <Labels> for a <Text> whose value is the text, not a URL."
    )


def _create_document(task: LabelStudioTask, config: LabelingConfig, number: int) -> Document:
    if not isinstance(text := task.data.get(config.key), str):
        raise HTTPException(400, f"Task {number} has no text under the key that <Text> names.")
    return Document(text)


def _build_prediction(
    document: Document, config: LabelingConfig, model_version: str
) -> dict[str, Any]:
    entities = [entity for entity in document.entities if entity.label in config.controls]
    results = [
        to_result(entity, number)
        | {"from_name": config.controls[entity.label], "to_name": config.name}
        for number, entity in enumerate(entities, 1)
    ]
    scores = [entity.score for entity in entities if entity.score is not None]
    prediction = {"model_version": model_version, "result": results}
    return prediction | ({"score": fmean(scores)} if scores else {})
