"""The pipeline that Python, the CLI, the server, Ray and Spark all run."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from kgner.components.base import Component, ValidatedComponent, check_component_order
from kgner.components.entity_linker import Linker
from kgner.components.ner import NerComponent
from kgner.components.rule_based import build_rule_components
from kgner.components.terms.dictionary import graph_terms
from kgner.document import OPTIONAL_ENTITY_FIELDS, Document, Term, register_entity_field
from kgner.errors import KgnerError
from kgner.files import PathLike
from kgner.io import read_terms
from kgner.io.code_lists import read_dictionary
from kgner.io.names import PREVIOUS_ENTITIES
from kgner.model.inference.preprocessor import batch_by_size
from kgner.pretrained import resolve_model_path

if TYPE_CHECKING:
    from pandas import DataFrame

    from kgner.model.tagger import KGEnhancedTagger

BATCH_CHARACTERS = 32_768
# Added to each text's length, so that empty texts fill a batch too.
DOCUMENT_OVERHEAD = 8

log = logging.getLogger("kgner")


@dataclass(frozen=True)
class Pipeline:
    """A model, term lists, rules and custom components, which tag documents. Thread-safe.

    `model` is "clinical", a directory, a tagger, or None to tag by terms alone: those of
    `dictionaries`, or else the shipped ones. `linker` is a saved linker's directory. The files
    are read by `load` or on first use. A pickle or copy holds the configuration only.
    """

    model: "PathLike | KGEnhancedTagger | None" = None
    dictionaries: Sequence[PathLike] = ()
    blocklists: Sequence[PathLike] = ()
    rules: Sequence[PathLike] = ()
    assertions: bool = True
    device: str = "auto"
    components: Sequence[Component] = ()
    linker: PathLike | None = None
    explain: bool = False  # Whether the model's entities get an `explanation`.

    def __post_init__(self) -> None:
        for name in ("dictionaries", "blocklists", "rules"):
            vars(self)[name] = _to_paths(getattr(self, name), name)
        vars(self).update(model=self.model_directory or self.model)
        vars(self).update(components=tuple(self.components))
        if self.rules and not self.assertions:
            raise KgnerError(
                "`rules` adds assertion cues, but assertions are off. Omit either --rules or "
                "--no-assertions (`assertions=False`)."
            )

    @property
    def model_directory(self) -> Path | None:
        """The directory that `model` names, or None for a tagger in memory or no model."""
        return resolve_model_path(self.model) if isinstance(self.model, str | os.PathLike) else None

    @property
    def paths(self) -> list[Path]:
        """Every file and directory that the result depends on."""
        paths = self.model_directory, *self.dictionaries, *self.blocklists, *self.rules
        return [Path(path) for path in (*paths, self.linker) if path]

    @cached_property
    def instance_id(self) -> str:
        """A random identifier, which pickles and copies of this pipeline share."""
        return uuid4().hex

    def load(self) -> Self:
        """Read the model and the other files, check the components' order, and return self."""
        _ = self._loaded_components
        return self

    def __call__(self, text: str | Document) -> Document:
        """Return a new tagged document for one text or document."""
        if not isinstance(text, str | Document):
            raise KgnerError(
                f"`text` must be a str or a Document, got {type(text).__name__}. For many texts, "
                "call pipeline.pipe(texts); for a DataFrame, pipeline.predict_dataframe(frame)."
            )
        return next(self.pipe([text]))

    def pipe(
        self, texts_or_documents: Iterable[str | Document], batch_size: int | None = None
    ) -> Iterator[Document]:
        """Return a new tagged document for each input, lazily and in order.

        A batch holds `batch_size` documents, or by default enough text to keep the model busy.
        """
        _check_collection(texts_or_documents)
        if batch_size is not None and (not isinstance(batch_size, int) or batch_size < 1):
            raise KgnerError(f"`batch_size` must be an integer of at least 1, got {batch_size!r}.")
        documents = (_create_document(item, index) for index, item in enumerate(texts_or_documents))
        if batch_size:
            return self._run_components(iter(lambda: list(islice(documents, batch_size)), []))
        sizes = [getattr(component, "batch_characters", 0) for component in self._loaded_components]
        return self._run_components(batch_documents(documents, max([BATCH_CHARACTERS, *sizes])))

    def predict_dataframe(
        self, frame: "DataFrame", column: str | Sequence[str] | None = None
    ) -> "DataFrame":
        """Return the entity table for the text in `column`, or in each of several columns."""
        from kgner.io.dataframes import tag_dataframe

        return tag_dataframe(frame, column, self.pipe)

    def _run_components(self, batches: Iterable[list[Document]]) -> Iterator[Document]:
        components = self._loaded_components
        for batch in batches:
            for component in components:
                component(batch)
            yield from batch

    @cached_property
    def _loaded_components(self) -> list[Component]:
        """All components in order. Custom recognizers run with the model, and the others last."""
        is_copy = vars(self).get("_is_copy")
        cache = _get_component_cache(self.instance_id) if is_copy else {}
        if not cache:
            cache.update(self._build_components())
        custom = [ValidatedComponent(component) for component in self.components]
        recognizers = [c for c in custom if "entities" in c.assigns and not c.requires]
        others = [component for component in custom if component not in recognizers]
        components = [*cache["model"], *recognizers, *cache["rules"], *others]
        check_component_order(components)
        return components

    def _build_components(self) -> dict[str, list[Component]]:
        tables = [read_dictionary(path) for path in self.dictionaries]
        terms = [term for table in tables if not table.is_code_list for term in table.terms]
        code_list = [term for table in tables if table.is_code_list for term in table.terms]
        blocklist = [term.text for path in self.blocklists for term in read_terms(path)]
        model: list[Component] = []
        if self.model is not None:
            tagger = self._load_tagger()
            _warn_about_unknown_types(terms, tagger.labels)
            model.append(NerComponent(tagger, self.explain))
        elif not self.dictionaries:
            terms = list(graph_terms())
        rules = build_rule_components(
            terms,
            blocklist,
            self.assertions,
            self.rules,
            code_list=code_list,
            linker=Linker.load(self.linker) if self.linker else None,
            has_model=bool(model),
        )
        return {"model": model, "rules": rules}

    def _load_tagger(self) -> "KGEnhancedTagger":
        from kgner.model.tagger import KGEnhancedTagger

        if self.model_directory:
            return KGEnhancedTagger.load(self.model_directory, device=self.device)
        if not isinstance(self.model, KGEnhancedTagger):
            raise KgnerError(
                "`model` must be a model directory, a KGEnhancedTagger or None, got "
                f"{type(self.model).__name__}."
            )
        return self.model

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        # A worker process may not have run the module that registered a custom entity field.
        return state | {
            "instance_id": self.instance_id,
            "entity_fields": {**OPTIONAL_ENTITY_FIELDS},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value_type in state.pop("entity_fields").items():
            register_entity_field(name, value_type)
        vars(self).update(state, _is_copy=True)


def load(
    model: "PathLike | KGEnhancedTagger | None" = None,
    *,
    dictionaries: Sequence[PathLike] = (),
    blocklists: Sequence[PathLike] = (),
    rules: Sequence[PathLike] = (),
    assertions: bool = True,
    device: str = "auto",
    components: Sequence[Component] = (),
    linker: PathLike | None = None,
    explain: bool = False,
) -> Pipeline:
    """Return a loaded `Pipeline`. The parameters are those of its constructor."""
    return Pipeline(
        model, dictionaries, blocklists, rules, assertions, device, components, linker, explain
    ).load()


def batch_documents(documents: Iterable[Document], max_characters: int) -> Iterator[list[Document]]:
    """Yield consecutive batches of at most `max_characters` characters, or of one document."""
    sized = ((document, len(document.text) + DOCUMENT_OVERHEAD) for document in documents)
    return batch_by_size(sized, max_characters)


@lru_cache(maxsize=1)
def _get_component_cache(instance_id: str) -> dict[str, list[Component]]:
    """Return the cache that a pipeline's copies share, so a worker loads once for all its tasks."""
    return {}


def _to_paths(paths: PathLike | Iterable[PathLike] | None, parameter: str) -> tuple[Path, ...]:
    items = [paths] if isinstance(paths, str | os.PathLike) else list(paths or ())
    for item in items:
        if not isinstance(item, str | os.PathLike):
            raise KgnerError(f"`{parameter}` must hold file paths, got {type(item).__name__}.")
    return tuple(map(Path, items))


def _check_collection(inputs: object) -> None:
    """Refuse iterables whose items are characters, keys or column names instead of texts."""
    if isinstance(inputs, str | Document):
        advice = "For one text, call pipeline(text)."
    elif hasattr(inputs, "columns"):
        advice = "For a table, call pipeline.predict_dataframe(frame, column=NAME)."
    elif isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
        advice = "For a file, pass kgner.batch.Source([path])."
    else:
        return
    raise KgnerError(
        f"`pipe` takes an iterable of texts or Documents, got {type(inputs).__name__}. {advice}"
    )


def _create_document(item: str | Document, index: int) -> Document:
    """Return the document that components fill in. Labels of `item` move to PREVIOUS_ENTITIES."""
    text = item.text if isinstance(item, Document) else item
    if not isinstance(text, str):
        raise KgnerError(
            f"The text at index {index} must be a str, got {type(text).__name__}. "
            'Replace missing values with "".'
        )
    if not isinstance(item, Document):
        return Document(text, predicted=True)
    columns = dict(item.columns)
    if item.entities and not item.predicted:
        name = PREVIOUS_ENTITIES
        while name in columns:
            name += "_"
        columns[name] = [entity.to_dict() for entity in item.entities]
    return replace(item, entities=[], columns=columns, sections=[], predicted=True)


def _warn_about_unknown_types(terms: Iterable[Term], labels: Sequence[str]) -> None:
    if unknown := sorted({term.type for term in terms if term.type} - set(labels)):
        log.warning(
            f"The dictionary has types that the model lacks: {', '.join(unknown[:10])}. To use "
            f"one of the model's, spell it as here: {', '.join(labels)}."
        )
