"""The training corpus: clinical text with generated names, hospitals and addresses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from math import log2
from pathlib import Path
from random import Random

import jieba

from graph_build import load_shipped_terms
from kgner.document import Document, Entity, Term
from scripts.clinical_model.corpus import CorpusGenerator
from scripts.clinical_model.grammar import Grammar

DIRECTORY = Path(__file__).parent
CHARACTER_COUNT = 4_500_000
CLINICAL_CHARACTER_COUNT = 1_500_000
MIN_LEXICON_FREQUENCY = 40
MIN_WORD_FREQUENCY = 150
PADDING_RATE = 0.04  # The probability of spaces between all the characters of a name.
LINE_WRAP_RATE = 0.15  # The probability that a document is wrapped at a fixed width.
LABELS = {"n": "name", "h": "hospital", "a": "address"}
PERSON_CLASSES = {"nr", "nrfg", "nrt"}  # Parts of speech in jieba's dictionary.
WORD_RULES = {"v": "verb", "vn": "verb", "d": "adverb", "n": "noun"}

_MENTION = re.compile(r"\[([nha])([^\[\]]+)\]")
_RESERVED = re.compile(r"[\[\]{}#]|医院|卫生|[省市县]")  # Markup, or an unlabelled identifier.

Dictionary = list[tuple[str, int, str]]


def read_dictionary() -> Dictionary:
    """Return (word, frequency, part of speech) for the Chinese words of jieba's dictionary."""
    with jieba.get_dict_file() as stream:
        rows = [line.decode().split() for line in stream]
    return [(w, int(count), tag) for w, count, tag in rows if re.fullmatch("[一-鿿]+", w)]


def build_lexicon(dictionary: Dictionary) -> list[Term]:
    """Return the common words and toponyms of `dictionary`, which the model matches as terms."""
    return [
        Term(word, "toponym" if tag == "ns" else "word")
        for word, frequency, tag in dictionary
        if frequency >= MIN_LEXICON_FREQUENCY and 2 <= len(word) <= 4 and tag not in PERSON_CLASSES
    ]


def load_grammar(dictionary: Dictionary, clinical_texts: list[str]) -> Grammar:
    """Return the grammar, with rules from `dictionary`, `clinical_texts` and the graph's terms."""
    grammar = Grammar({})
    grammar.read_rules(sorted((DIRECTORY / "grammar").glob("*.txt")))
    rules, surnames = defaultdict(list), set(grammar.rules["top_surname"])
    all_surnames = surnames.union(grammar.rules["rare_surname"])
    for word, frequency, tag in dictionary:
        if tag in PERSON_CLASSES and len(word) == 3 and word[0] in surnames:
            rules["dictionary.given"].append(word[1:])
            rules["dictionary.character"].append(word[2])
        elif tag == "nrt" and 3 <= len(word) <= 4:
            rules["dictionary.foreign"].append(word)
        elif tag == "ns" and len(word) == 3 and word[2] in "市县区镇":
            rules["dictionary.place"].append(word[:2])
        elif tag in {*PERSON_CLASSES, "ns", "nt", "nz"}:
            continue
        elif frequency < MIN_WORD_FREQUENCY:
            rules["rare_word"].append(word)
        elif len(word) > 1:
            copies = [word] * int(log2(2 * frequency / MIN_WORD_FREQUENCY))
            rules["word"] += copies
            rules[WORD_RULES.get(tag, "word")] += copies
            if word[0] in all_surnames:
                rules["surname_word"] += copies
            if len(word) == 2 and tag in ("n", "a"):
                rules["dictionary.word"].append(word)
    rule_names = {"疾病": "disease", "药物": "drug", "手术": "operation"}
    for term, term_type in load_shipped_terms():
        rules["term"].append(term)
        rules["fragment"] += term[:2], term[:3], term[-3:], term[:-1] or term
        rules[rule_names.get(term_type, "term")].append(term)
    for text in clinical_texts:
        rules["clause"] += filter(None, re.split("[，。；,;\n]", text))
        rules["clinical_sentence"] += filter(None, re.split("[。\n]", text))
    for name, items in rules.items():
        grammar.rules[name] = [item for item in items if not _RESERVED.search(item)]
    return grammar


def generate_documents(dictionary: Dictionary, seed: int = 0) -> Iterator[Document]:
    """Yield documents of `CHARACTER_COUNT` characters in total, determined by `seed`."""
    clinical_documents = CorpusGenerator(seed).generate_documents(CLINICAL_CHARACTER_COUNT)
    grammar = load_grammar(dictionary, [document.text for document in clinical_documents])
    random, remaining_count = Random(seed), CHARACTER_COUNT
    while remaining_count > 0:
        markup = grammar.expand_rule("document", random).replace("¶", "\n")
        document = _parse_markup(markup, random)
        if random.random() < LINE_WRAP_RATE:
            document = _wrap_lines(document, random.randint(20, 45))
        remaining_count -= len(document.text)
        yield document


def _parse_markup(markup: str, random: Random) -> Document:
    """Return the document that `markup` encodes, with some names padded as in a form."""
    text, *parts = _MENTION.split(markup)
    entities = []
    for code, mention, following in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if code == "n" and len(mention) <= 4 and random.random() < PADDING_RATE:
            mention = (" " * random.randint(1, 2)).join(mention)
        entities.append(Entity(len(text), len(text) + len(mention), LABELS[code]))
        text += mention + following
    return Document(text, entities)


def _wrap_lines(document: Document, width: int) -> Document:
    """Return `document` with a line break after every `width` characters."""
    lines = (document.text[start : start + width] for start in range(0, len(document.text), width))
    entities = [
        Entity(e.start + e.start // width, e.end + (e.end - 1) // width, e.label)
        for e in document.entities
    ]
    return Document("\n".join(lines), entities)
