"""The review page's ASGI application."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Response
from pydantic import BaseModel

from kgner.document import OPTIONAL_ENTITY_FIELDS, Document, Entity, is_valid_field_value
from kgner.errors import KgnerError
from kgner.files import protect_output
from kgner.model.tagger import KGEnhancedTagger
from kgner.pipeline import Pipeline
from kgner.serving.base_app import create_base_app
from kgner.serving.messages import build_json_response
from kgner.serving.review.retraining import Retrainer
from kgner.serving.review.session import Move, ReviewSession, StaleRevisionError
from kgner.serving.review.store import NoteStore
from kgner.views.layout import Language, get_colour_index
from kgner.views.markup import render_heading, render_text


class NoteUpdate(BaseModel, extra="forbid"):
    key: str
    revision: str
    entities: list[dict[str, Any]]
    accepted: bool


@contextmanager
def open_review(
    pipeline: Pipeline,
    documents: Iterable[Document],
    output: Path,
    token: str | None = None,
) -> Iterator[FastAPI]:
    """Lock the corpus `output`, and yield an application that adds accepted notes to it."""
    if output.suffix.lower() != ".jsonl":
        raise KgnerError(f"-o must end in .jsonl, got {output}. `kgner convert` writes the others.")
    if not (model_directory := pipeline.model_directory):
        raise KgnerError("`pipeline` must have a model directory, from which retraining continues.")
    # An existing corpus is extended and never replaced, so its provenance does not matter.
    with protect_output(output, "review", overwrite=True):
        tagger = KGEnhancedTagger.load(model_directory, pipeline.device)
        session = ReviewSession(replace(pipeline, model=tagger), documents, NoteStore(output))
        # The first ten labels get a key, so the user's own types precede the model's.
        own_labels = [label for label in session.labels if label not in tagger.labels]
        session.labels = dict.fromkeys([*own_labels, *tagger.labels])
        session.find_key(None, "unaccepted")
        directories = (output.with_name(f"{output.stem}-model{suffix}") for suffix in ("", "-2"))
        directory = next(x for x in directories if x.resolve() != model_directory.resolve())
        retrainer = Retrainer(session, model_directory, directory)
        try:
            yield _create_app(session, retrainer, token)
        finally:
            retrainer.cancel_training()


def _create_app(session: ReviewSession, retrainer: Retrainer, token: str | None) -> FastAPI:
    app = create_base_app("review.html", token, openapi_url=None)

    def build_note_response(key: str, language: Language) -> Response:
        with session.lock:
            document, number = session.get_document(key), session.order.index(key) + 1
            note = {
                "key": key,
                "revision": session.store.get_revision(key),
                "text": document.text,
                "entities": [entity.to_dict() for entity in document.entities],
                "accepted": not document.predicted,
                "number": number,
                "total": session.total,
                "accepted_count": len(session.store.accepted),
                "labels": [[label, get_colour_index(label)] for label in session.labels],
                "output": str(session.store.output),
            }
        html = render_heading(document, number) + "".join(render_text(document, language))
        return build_json_response(note | {"html": html})

    @app.get("/review/note")
    def get_note(
        key: str | None = None, move: Move = "stay", language: Language = None
    ) -> Response:
        return build_note_response(session.find_key(key, move), language)

    @app.post("/review/note")
    def save_note(update: NoteUpdate, language: Language = None) -> Response:
        entities = list(map(_parse_entity, update.entities))
        try:
            session.save_note(update.key, update.revision, entities, update.accepted)
        except KeyError:
            raise HTTPException(404, "This review has no note with that `key`.") from None
        except StaleRevisionError:
            raise HTTPException(409, "The note was changed in another tab.") from None
        except (KgnerError, OSError) as error:
            raise HTTPException(400, str(error)) from None
        return build_note_response(update.key, language)

    @app.get("/review/training")
    def get_training_status() -> Response:
        return build_json_response(retrainer.status)

    @app.post("/review/training/start")
    def start_training() -> Response:
        retrainer.start_training()
        return get_training_status()

    @app.post("/review/training/cancel")
    def cancel_training() -> Response:
        retrainer.cancel_training()
        return get_training_status()

    return app


def _parse_entity(record: dict[str, Any]) -> Entity:
    match record:
        case {"start": int(start), "end": int(end), "label": str(label), **fields} if label.strip():
            fields.pop("text", None)
            values = {name: value for name, value in fields.items() if value is not None}
            if all(
                name in OPTIONAL_ENTITY_FIELDS and is_valid_field_value(name, value)
                for name, value in values.items()
            ):
                return Entity.from_dict({"start": +start, "end": +end, "label": label, **values})
    raise HTTPException(422, "An entity needs `start`, `end`, `label` and valid optional fields.")
