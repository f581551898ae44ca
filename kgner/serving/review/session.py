"""The order of a review's notes, and the changes to them."""

import random
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from operator import attrgetter
from threading import RLock
from typing import Literal

from kgner.components.rule_based import build_rule_components
from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.pipeline import Pipeline, batch_documents
from kgner.selection import select_samples
from kgner.serving.review.store import NoteStore, compute_digest

# Each round tags a sample of at most this many characters, and queues its best notes.
POOL_CHARACTERS = 60_000
ROUND_SIZE = 20
# The next round starts in the background when fewer notes than this are queued ahead.
MIN_QUEUE_LENGTH = 10

Move = Literal["stay", "previous", "next", "unaccepted"]


class StaleRevisionError(Exception):
    """The note was saved by another client since this one loaded it."""


class ReviewSession:
    """The notes of `documents` and `store`, in order of review. Thread-safe."""

    def __init__(self, pipeline: Pipeline, documents: Iterable[Document], store: NoteStore) -> None:
        self.pipeline, self.store, self.lock = pipeline, store, RLock()
        self._inputs: dict[str, Document] = {}
        for document in documents:
            if document.text.strip():
                self._inputs.setdefault(compute_digest(document.text), document)
        self.order = [*store.accepted, *store.drafts]
        self.total = len({*self.order, *self._inputs})
        if not self.total:
            raise KgnerError("The files hold no text to review.")
        self._suggestions: dict[str, Document] = {}
        self._executor, self._random = ThreadPoolExecutor(1, "kgner-review"), random.Random(0)
        self._round: Future[None] | None = None
        self._components = build_rule_components(rules=pipeline.rules)
        known = [*self._inputs.values(), *map(self.get_document, self.order)]
        self.labels = dict.fromkeys(e.label for document in known for e in document.entities)

    def get_document(self, key: str) -> Document:
        """Return the saved note `key`, or else its suggestions. Raise KeyError if it is unknown."""
        with self.lock:
            if note := self.store.get_note(key):
                return note.document
            if key not in self._suggestions:  # A tab that was open before a restart asks for it.
                self._enqueue_note(self.pipeline(self._inputs[key]))
            return self._suggestions[key]

    def find_key(self, key: str | None, move: Move) -> str:
        """Return the key that `move` reaches from `key`, or `key` if there is no such note."""
        while True:
            with self.lock:
                index = self.order.index(key) if key in self.order else -1
                following = self.order[index + 1 :]
                if index >= 0 and move in ("stay", "previous"):
                    return self.order[max(0, index - (move == "previous"))]
                is_exhausted = len(self.order) == self.total
                candidates = following
                if move != "next" or index < 0:
                    keys = following + self.order[: index + 1] * is_exhausted
                    candidates = [x for x in keys if x not in self.store.accepted]
                if is_exhausted:
                    return candidates[0] if candidates else self.order[index]
                is_running = self._round and not self._round.done()
                if len(candidates) < MIN_QUEUE_LENGTH and not is_running:
                    self._round = self._executor.submit(self._select_notes)
                if candidates:
                    return candidates[0]
                current_round = self._round
            if current_round:
                current_round.result()

    def save_note(self, key: str, revision: str, entities: list[Entity], accepted: bool) -> None:
        """Save `entities` for the note `key`, unless it has changed since `revision`."""
        with self.lock:
            original = self.get_document(key)
            if revision != self.store.get_revision(key):
                raise StaleRevisionError
            for entity in entities:
                if not 0 <= entity.start < entity.end <= len(original.text):
                    raise KgnerError(f"The span {entity.start} to {entity.end} is not in the text.")
                entity.text = original.text[entity.start : entity.end]
            unique = sorted({e.span: e for e in entities}.values(), key=attrgetter("span"))
            document = replace(original, entities=unique, predicted=not accepted)
            if {e.span for e in unique} - {e.span for e in original.entities}:
                document = self._add_assertions(document)
            self.store.save_note(key, document)
            self._suggestions.pop(key, None)
            self.labels.update(dict.fromkeys(entity.label for entity in unique))

    def set_pipeline(self, pipeline: Pipeline) -> None:
        """Tag the queued notes again with `pipeline`, and use it for later rounds."""
        with self.lock:
            self.pipeline, keys = pipeline, list(self._suggestions)
        for key, tagged in zip(
            keys, pipeline.pipe(map(self._inputs.__getitem__, keys)), strict=True
        ):
            with self.lock:
                if key in self._suggestions:
                    self._suggestions[key] = self._create_suggestion(key, tagged)

    def _select_notes(self) -> None:
        with self.lock:
            known = set(self.order)
            labelled = list(map(self.get_document, self.order))
        pending = [document for key, document in self._inputs.items() if key not in known]
        ranks = {id(document): rank for rank, document in enumerate(pending)}
        self._random.shuffle(pending)
        pool = sorted(
            next(batch_documents(pending, POOL_CHARACTERS), []), key=lambda x: ranks[id(x)]
        )
        selected = select_samples(self.pipeline, pool, ROUND_SIZE, labelled)
        with self.lock:
            for document in selected:
                self._enqueue_note(document)

    def _enqueue_note(self, tagged: Document) -> None:
        key = compute_digest(tagged.text)
        if key not in self._suggestions and not self.store.get_note(key):
            self._suggestions[key] = self._create_suggestion(key, tagged)
            self.order.append(key)

    def _create_suggestion(self, key: str, tagged: Document) -> Document:
        """Return the input record with its own entities, or else with those of `tagged`."""
        source = self._inputs[key]
        entities = [replace(entity, score=None) for entity in source.entities or tagged.entities]
        self.labels.update(dict.fromkeys(entity.label for entity in entities))
        document = replace(source, entities=entities, sections=tagged.sections, predicted=True)
        return self._add_assertions(document)

    def _add_assertions(self, document: Document) -> Document:
        """Return `document` with the rules' fields for each entity that has no assertion."""
        if not self.pipeline.assertions or all(e.assertion for e in document.entities):
            return document
        copy = replace(document, entities=[replace(entity) for entity in document.entities])
        for component in self._components:
            component([copy])
        asserted = {entity.span: entity for entity in copy.entities}
        entities = [e if e.assertion else asserted.get(e.span, e) for e in document.entities]
        return replace(document, entities=entities)
