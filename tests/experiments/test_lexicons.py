import random

import pytest

from kgner.document import Document, Entity, Term
from kgner.experiments import Study
from kgner.experiments.lexicons import measure_lexicons
from kgner.experiments.plan import make_plan
from kgner.io.splits import Split, make_folds

VOCABULARY = [f"term{rank}" for rank in range(1, 5001)]
ARMS = make_plan(Study(preset="lite", variants={"a": {"knowledge": ["terms"]}}), False).arms


def sample_mentions(rng, count):
    """Return `count` mentions with Zipf's distribution."""
    return rng.choices(VOCABULARY, [1 / rank for rank in range(1, 5001)], k=count)


def make_documents(mentions):
    return [Document(f"{text} {n}", [Entity(0, len(text), "x")]) for n, text in enumerate(mentions)]


@pytest.mark.parametrize("seed, train_size, test_size", [(0, 2000, 500), (1, 300, 1500)])
def test_only_lexicons_derived_from_test_entities_are_flagged(seed, train_size, test_size):
    rng = random.Random(seed)
    train, test = sample_mentions(rng, train_size), sample_mentions(rng, test_size)
    dictionary = rng.sample(VOCABULARY, 2000)
    independent = {
        "dictionary": dictionary,
        "frequent terms": VOCABULARY[:500],
        "training entities": train,
        "other corpus": sample_mentions(rng, 2000),
    }
    derived = {
        "test entities": test,
        "all entities": train + test,
        "a fifth of the test entities": test[::5],
        "dictionary and all entities": dictionary + train + test,
        "dictionary and half of the test entities": dictionary + test[::2],
    }
    lexicons = {name: list(map(Term, texts)) for name, texts in (independent | derived).items()}
    split = Split(make_documents(train), make_documents(test))
    measured = measure_lexicons(ARMS, [split], None, lexicons)
    assert [lexicon.name for lexicon in measured if lexicon.leak_evidence] == list(derived)


def test_lexicon_of_cross_validated_entities_is_flagged():
    mentions = sample_mentions(random.Random(0), 600)
    lexicons = {"entities": [Term(text.upper()) for text in mentions]}
    shipped, lexicon = measure_lexicons(
        ARMS, make_folds(make_documents(mentions), 3), None, lexicons
    )
    assert (shipped.name, shipped.leak_evidence) == ("shipped graph", None)
    assert lexicon.test.fraction == 1 and "100%" in lexicon.leak_evidence
