"""The CRF against every path of tiny inputs, and against pytorch-crf."""

import itertools
import math

import numpy as np
import pytest
import torch

from kgner.model.decoding.crf import LinearChainCRF
from kgner.model.decoding.tags import build_transition_mask, decode_tags, spans_to_tags
from kgner.model.network.tag_heads import compute_crf_loss

LABELS, TAGS = 2, 5
LENGTHS = [3, 6, 2, 5]  # with two edges each


def make_random_scores(seed):
    random = np.random.default_rng(seed)
    emissions = 2 * random.normal(size=(sum(LENGTHS), TAGS))
    return emissions, random.normal(size=(TAGS, TAGS))


def split_windows(values):
    return np.split(values, np.cumsum(LENGTHS)[:-1])


def enumerate_paths(emissions, transitions):
    """Each path's probability, for one window."""
    weights = {}
    for inner in itertools.product(range(TAGS), repeat=len(emissions) - 2):
        path = (0, *inner, 0)
        score = sum(transitions[step] for step in itertools.pairwise(path))
        weights[path] = math.exp(score + sum(emissions[i, tag] for i, tag in enumerate(path)))
    total = sum(weights.values())
    return {path: weight / total for path, weight in weights.items()}


@pytest.mark.parametrize("seed", range(8))
def test_likelihood_best_path_and_marginals_agree_with_enumeration(seed):
    emissions, transitions = make_random_scores(seed)
    transitions += build_transition_mask(LABELS)
    crf = LinearChainCRF(emissions, transitions, LENGTHS)
    tables = [enumerate_paths(window, transitions) for window in split_windows(emissions)]

    best = [max(table, key=table.get) for table in tables]
    assert crf.decode_viterbi().tolist() == [tag for path in best for tag in path]

    worst = [min((p for p in table if table[p]), key=table.get) for table in tables]
    for paths in (best, worst):
        expected = [math.log(table[path]) for table, path in zip(tables, paths, strict=True)]
        assert crf.compute_log_likelihood(np.concatenate(paths)) == pytest.approx(expected)

    for table, compute_marginals in zip(
        tables, split_windows(crf.compute_marginals()), strict=True
    ):
        expected = sum(chance * np.eye(TAGS)[list(path)] for path, chance in table.items())
        assert compute_marginals == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_entity_score_equals_span_marginal_probability(seed):
    emissions, transitions = make_random_scores(seed)
    transitions += build_transition_mask(LABELS)
    edges = np.cumsum([0, *LENGTHS])
    found = list(zip(*decode_tags(emissions, transitions, LENGTHS), strict=True))
    assert found
    for start, end, label, probability in found:
        window = np.searchsorted(edges, start) - 1
        start, end, inside = start - edges[window], end - edges[window], 2 * label + 2
        tags = (inside - 1, *[inside] * (end - start - 1))
        table = enumerate_paths(split_windows(emissions)[window], transitions)
        expected = sum(c for p, c in table.items() if p[start:end] == tags and p[end] != inside)
        assert probability == pytest.approx(expected)


def test_gradient_matches_finite_differences():
    emissions, transitions = (torch.tensor(x, requires_grad=True) for x in make_random_scores(0))
    tags = spans_to_tags(np.array([[1, 2, 0], [4, 7, 1], [7, 8, 1], [13, 15, 0]]), sum(LENGTHS))
    legal = build_transition_mask(LABELS)
    assert torch.autograd.gradcheck(
        lambda *scores: compute_crf_loss(*scores, legal, tags, LENGTHS), (emissions, transitions)
    )


def test_agrees_with_pytorch_crf_where_nothing_is_constrained():
    from torchcrf import CRF

    random = np.random.default_rng(1)
    emissions, transitions = random.normal(size=(42, TAGS)), random.normal(size=(TAGS, TAGS))
    tags = np.array([0, *random.integers(TAGS, size=40), 0])
    oracle = CRF(TAGS, batch_first=True).double()
    oracle.transitions.data = torch.tensor(transitions)
    oracle.start_transitions.data = torch.tensor(transitions[0])
    oracle.end_transitions.data = torch.tensor(transitions[:, 0])
    inner = torch.tensor(emissions[None, 1:-1])

    crf = LinearChainCRF(emissions, transitions, [42])
    assert crf.decode_viterbi()[1:-1].tolist() == oracle.decode(inner)[0]
    expected = oracle(inner, torch.tensor(tags[None, 1:-1])).item()
    assert crf.compute_log_likelihood(tags) == pytest.approx([expected])


def test_viterbi_excludes_illegal_transitions():
    emissions = np.array([[0, 0, 0], [9, 0, 0], [0, 1, 5], [0, 0, 0]], dtype=np.float32)  # O, I
    assert LinearChainCRF(emissions, build_transition_mask(1), [4]).decode_viterbi().tolist() == [
        0,
        0,
        1,
        0,
    ]


def test_extreme_scores_on_a_long_window_stay_finite():
    emissions = np.random.default_rng(0).normal(size=(4000, TAGS)).astype(np.float32) * 1e4
    probabilities = decode_tags(emissions, build_transition_mask(LABELS), [4000]).probabilities
    assert len(probabilities) > 100
    assert ((probabilities > -1e-9) & (probabilities < 1 + 1e-9)).all()


def test_wrong_emission_shape_raises_error():
    with pytest.raises(ValueError, match=r"Expected emissions \(4, 3\), got \(5, 3\)"):
        LinearChainCRF(np.zeros((5, 3)), build_transition_mask(1), [4])
