"""Files of any size and of every kind that kgner reads, made from one labelled corpus."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from openpyxl import Workbook

from graph_build.triples import build_term_triples
from kgner import Document, KGEnhancedTagger, Term, read_corpus, write_corpus
from kgner.knowledge.embedding import embed
from kgner.knowledge.graph import load_graph, save_graph
from kgner.model.export.export import export_model

TRAINING_CHARACTERS = 30_000
# With these, two epochs find about as many entities as the corpus has, though half are wrong.
FAST_TRAINING = {"epochs": 2, "learning_rate": 0.01, "batch_characters": 256, "window": 250}
FAST_TRAINING |= {"threshold": 0.1, "dropout": 0, "fgm": 0, "averaging": False}
DICTIONARY_TERMS = 2_000
STUDY = """preset = "lite"
settings = { epochs = 1, knowledge = [], fgm = 0 }
variants = { span = {}, softmax = { head = "softmax" } }
"""
SUFFIXES = {"brat": "", "graph": "", "model": "", "fast": "", "vectors": "", "bio": ".bio"}
SUFFIXES |= {"workbook": ".xlsx", "document": ".txt", "terms": ".tsv", "dictionary": ".tsv"}
SUFFIXES |= {"study": ".toml"}
FIXED_SIZE_KINDS = ("model", "fast", "vectors", "dictionary", "study", "sample")


class Inputs:
    """Generates input files. Each `write_KIND` method takes a `size` in characters or terms."""

    def __init__(self, corpus: Path, directory: Path) -> None:
        self._corpus, self._directory = read_corpus(corpus), directory
        directory.mkdir(parents=True, exist_ok=True)
        random.Random(0).shuffle(self._corpus)

    def __call__(self, kind: str, size: int = 0) -> Path:
        stem = kind if kind in FIXED_SIZE_KINDS else f"{kind}-{size}"
        path = self._directory / (stem + SUFFIXES.get(kind, ".jsonl"))
        if not path.exists():
            getattr(self, f"write_{kind}")(path, size)
        return path

    def write_labelled(self, path: Path, size: int) -> None:
        write_corpus(self._generate_records(size), path)

    def write_bio(self, path: Path, size: int) -> None:
        write_corpus((replace(record, id=None) for record in self._generate_records(size)), path)

    def write_brat(self, path: Path, size: int) -> None:
        write_corpus(self._generate_records(size), path, "brat")

    def write_predicted(self, path: Path, size: int) -> None:
        """Write the gold records with every fourth entity truncated to its first character."""
        documents = list(self._generate_records(size))
        for entities in (document.entities for document in documents):
            entities[::4] = [replace(e, end=e.start + 1, text="") for e in entities[::4]]
        write_corpus(documents, path)

    def write_texts(self, path: Path, size: int) -> None:
        write_corpus(
            (replace(record, entities=[]) for record in self._generate_records(size)), path
        )

    def write_workbook(self, path: Path, size: int) -> None:
        book = Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in [
            ("id", "text"),
            *((record.id, record.text) for record in self._generate_records(size)),
        ]:
            sheet.append(row)
        book.save(path)

    def write_document(self, path: Path, size: int) -> None:
        path.write_text(
            "".join(record.text for record in self._generate_records(size)), encoding="utf-8"
        )

    def write_terms(self, path: Path, size: int) -> None:
        path.write_text(
            "".join("\t".join(term) + "\n" for term in self._generate_terms(size)), "utf-8"
        )

    def write_graph(self, path: Path, size: int) -> None:
        terms = self._generate_terms(size)
        save_graph([triple for term in terms for triple in build_term_triples(*term[:2])], path)

    def write_dictionary(self, path: Path, size: int) -> None:
        self.write_terms(path, DICTIONARY_TERMS)

    def write_vectors(self, path: Path, size: int) -> None:
        """Write the vectors of a small graph, which load faster than the default vectors."""
        embed(load_graph(self("graph", 500)), epochs=1).save(path)

    def write_sample(self, path: Path, size: int) -> None:
        self.write_labelled(path, 1_000)

    def write_study(self, path: Path, size: int) -> None:
        path.write_text(STUDY, encoding="utf-8")

    def write_model(self, path: Path, size: int) -> None:
        tagger = KGEnhancedTagger("lite", device="cpu", **FAST_TRAINING)
        tagger.fit(self._generate_records(TRAINING_CHARACTERS)).save(path)

    def write_fast(self, path: Path, size: int) -> None:
        texts = [record.text for record in self._generate_records(10_000)]
        export_model(KGEnhancedTagger.load(self("model"), "cpu"), texts).tagger.save(path)

    def _generate_records(self, characters: int) -> Iterator[Document]:
        """Yield `characters` of text by cycling the corpus, with a unique suffix on each text."""
        for number, record in enumerate(cycle(self._corpus)):
            if not (text := f"{record.text}（第{number}号）"[:characters]):
                return
            characters -= len(text)
            yield Document(text, [e for e in record.entities if e.end <= len(text)], str(number))

    def _generate_terms(self, count: int) -> list[Term]:
        """Return `count` coded terms: every second corpus mention, then concatenated mentions."""
        entities = (entity for record in self._corpus for entity in record.entities)
        types = {entity.text: entity.label for entity in entities if entity.text.isalpha()}
        mentions, rng = list(types), random.Random(0)
        terms = {text: types[text] for text in mentions[::2][:count]}
        while len(terms) < count:
            *before, last = rng.choices(mentions, k=rng.randint(2, 3))
            terms["".join([*before, last])] = types[last]
        return [Term(*term, f"X{number}") for number, term in enumerate(terms.items())]
