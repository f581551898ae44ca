import random

import pytest

from graph_build.table import find_character
from graph_build.triples import build_character_triples
from kgner.text import similarity
from kgner.text.noise import TypoSampler
from kgner.text.normalization import to_code_points
from kgner.text.substitution import SubstitutionMatcher


def build_table(characters):
    triples = [t for x in characters for t in build_character_triples(find_character(x))]
    return similarity.build_similarity_table(characters, triples)


@pytest.mark.parametrize("seed", range(30))
def test_substitutions_match_brute_force(seed):
    rng = random.Random(seed)
    terms = sorted({"".join(rng.choices("甲乙𬌗", k=rng.randint(1, 9))) for _ in range(seed * 3)})
    text = "".join(rng.choices("甲乙𬌗丁", k=rng.randint(1, 40)))
    expected = set()
    for index, term in enumerate(terms):
        for start in range(len(text) - len(term) + 1):
            mention = text[start : start + len(term)]
            offsets = [i for i in range(len(term)) if term[i] != mention[i]]
            if 3 <= len(term) <= 8 and len(offsets) == 1 and mention not in terms:
                [offset] = offsets
                expected.add((index, start, start + len(term), start + offset, ord(term[offset])))
    found = SubstitutionMatcher(terms).find(to_code_points(text))
    rows = zip(*found.matches.T.tolist(), found.positions, found.expected, strict=True)
    assert sorted(rows) == sorted(expected)


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        ("斯司", similarity.SAME_SOUND),
        ("资支", similarity.NEAR_SOUND),
        ("脑老", similarity.NEAR_SOUND),
        ("心星", similarity.NEAR_SOUND),
        ("癣藓", similarity.SIMILAR_SHAPE),
        ("肝头", similarity.UNRELATED),
    ],
)
def test_similarity_classes(pair, expected):
    assert similarity.classify_similarity(*build_table(pair)) == expected


def test_sampled_typo_has_requested_similarity():
    sampler, rng = TypoSampler("斯司肝a", "斯司肝", build_table("斯司肝")), random.Random(0)
    typos = [sampler.sample_typo(x, rng, similarity.SAME_SOUND) for x in "斯司肝a"]
    assert typos == ["司", "斯", "肝", "a"]
    assert {sampler.sample_typo("肝", rng) for _ in range(30)} == {"斯", "司"}
