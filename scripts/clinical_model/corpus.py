"""The training corpus: written notes, their augmented copies and generated passages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

import jieba

from graph_build.table import load_shipped_terms
from kgner.document import Document

from .grammar import Grammar
from .markup import MENTION, parse_markup
from .noise import NoiseModel

DIRECTORY = Path(__file__).parent
CHARACTER_COUNT = 2_500_000
NOTE_SHARE = 0.4  # The probability that a document is an augmented note, not a generated passage.
REPLACEMENT_RATE = 0.55
CLAUSE_DROPOUT = 0.1
SHUFFLE_RATE = 0.4
INSERTION_RATE = 0.05  # The probability of a general word on each side of a mention.
MIN_WORD_FREQUENCY = 300
# Parts of speech in jieba's dictionary: verbs, adjectives, adverbs, conjunctions and the like.
WORD_CLASSES = {"v", "vn", "a", "ad", "d", "c", "p", "r", "t", "n"}
# A clause ends at a punctuation mark outside any mention.
_CLAUSE = re.compile(r"(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\]|[^，。；])+[，。；]?")


def read_notes() -> list[str]:
    """Return the markup of each written note. A note is a line, with `¶` for a line break."""
    paths = sorted((DIRECTORY / "notes").glob("*.txt"))
    lines = (line for path in paths for line in path.read_text(encoding="utf-8").splitlines())
    return [line.replace("¶", "\n") for line in lines if line]


def load_grammar(notes: list[str]) -> Grammar:
    """Return the grammar, with the graph's terms and the mentions of `notes` as extra rules.

    `graph.TYPE` has the graph's terms of a type, except those that match the regular expressions
    of the rule `exclude.TYPE`. `notes.CODE` has the mentions with a label code.
    """
    grammar = Grammar({})
    grammar.read_rules(sorted((DIRECTORY / "grammar").glob("*.txt")))
    terms = defaultdict(list)
    for term, term_type in load_shipped_terms():
        if not re.search(r"[\[\]{}#]", term):
            terms[term_type].append(term)
    for term_type, items in terms.items():
        excluded = re.compile("|".join(grammar.rules[f"exclude.{term_type}"]))
        grammar.rules[f"graph.{term_type}"] = [x for x in items if not excluded.fullmatch(x)]
    for code, content in sorted({pair for note in notes for pair in MENTION.findall(note)}):
        grammar.rules[f"notes.{code}"].append(content)
    return grammar


def read_general_words(grammar: Grammar) -> list[str]:
    """Return common words of jieba's dictionary that contain no term of `grammar`."""
    terms = {x for name, items in grammar.rules.items() if name.startswith("graph.") for x in items}
    terms.update(grammar.rules["medical_character"])
    with jieba.get_dict_file() as stream:
        rows = [line.decode().split() for line in stream]
    return [
        word
        for word, frequency, word_class in rows
        if int(frequency) >= MIN_WORD_FREQUENCY
        and word_class in WORD_CLASSES
        and len(word) == 2
        and terms.isdisjoint([word, *word])
    ]


class CorpusGenerator:
    """Generates documents deterministically from `seed`."""

    def __init__(self, seed: int = 0) -> None:
        self._random = Random(seed)
        self._notes = read_notes()
        self._grammar = load_grammar(self._notes)
        rules = self._grammar.rules
        rules["word"] = read_general_words(self._grammar)
        self._noise = NoiseModel("".join(item for items in rules.values() for item in items))
        self._sites = {*rules["graph.身体"], *rules["notes.b"], *rules["symptom_site"]}
        self._non_sites = tuple(rules["not_symptom_site"])

    def generate_documents(self, character_count: int) -> Iterator[Document]:
        """Yield the written notes, then generated documents, up to `character_count` characters."""
        for note in self._notes:
            document = self._parse_document(note)
            character_count -= len(document.text)
            yield document
        while character_count > 0:
            if self._random.random() < NOTE_SHARE:
                markup = self._augment_note(self._random.choice(self._notes))
            else:
                markup = self._grammar.expand_rule("passage", self._random)
            markup = MENTION.sub(self._insert_words, markup)
            document = self._noise.add_noise(self._parse_document(markup), self._random)
            character_count -= len(document.text)
            yield document

    def _augment_note(self, note: str) -> str:
        random = self._random
        clauses = [x for x in _CLAUSE.findall(note) if random.random() > CLAUSE_DROPOUT]
        if random.random() < SHUFFLE_RATE:
            random.shuffle(clauses)
        markup = re.sub(r"\d", lambda _: str(random.randrange(10)), "".join(clauses) or note)
        return MENTION.sub(self._replace_mention, markup)

    def _replace_mention(self, match: re.Match[str]) -> str:
        if self._random.random() > REPLACEMENT_RATE:
            return match[0]
        return self._grammar.expand_rule(match[1], self._random)

    def _insert_words(self, match: re.Match[str]) -> str:
        before, after = (
            self._grammar.expand_rule("inserted", self._random)
            if self._random.random() < INSERTION_RATE
            else ""
            for _ in range(2)
        )
        return before + match[0] + after

    def _parse_document(self, markup: str) -> Document:
        return parse_markup(MENTION.sub(self._nest_site, markup))

    def _nest_site(self, match: re.Match[str]) -> str:
        """Label the longest site at the start of a symptom, unless it has nested markup already."""
        code, content = match.groups()
        if code == "s" and "[" not in content and not content.startswith(self._non_sites):
            for end in range(len(content) - 1, 0, -1):
                if content[:end] in self._sites:
                    return f"[s[b{content[:end]}]{content[end:]}]"
        return match[0]


def generate_corpus() -> list[Document]:
    """Return the documents that the shipped model is trained on."""
    return list(CorpusGenerator().generate_documents(CHARACTER_COUNT))
