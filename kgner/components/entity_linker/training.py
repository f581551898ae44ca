"""Fitting of the learned ranker. Each example's features come from the other folds' pairs."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from kgner.components.entity_linker.alignment import CandidateRows
from kgner.components.entity_linker.associations import (
    HASHED_FEATURE_COUNT,
    Associations,
    hash_lexical_features,
)
from kgner.components.entity_linker.candidates import generate_candidates
from kgner.components.entity_linker.clauses import Line
from kgner.components.entity_linker.index import NameIndex
from kgner.components.entity_linker.learned import LearnedRanker
from kgner.components.entity_linker.line_batch import LineBatch
from kgner.components.entity_linker.ranking import (
    Perceptron,
    compute_competition_features,
    stack_features,
)
from kgner.progress import ProgressCallback

FOLD_COUNT = 10
LEXICAL_FOLD_COUNT = 5
MAX_EXAMPLES_PER_FOLD = 1_200  # The associations count all pairs, and the networks see a sample.
LEXICAL_REGULARIZATION = 0.1
HIDDEN_SIZE = 64
WEIGHT_DECAY = 3_000
UPDATE_COUNT = 6_000
_STAGE = "Training"


class _Fold(NamedTuple):
    batch: LineBatch
    candidates: CandidateRows
    targets: np.ndarray


def fit_ranker(
    lines: Sequence[Line],
    labels: Sequence[Sequence[int]],
    index: NameIndex,
    progress: ProgressCallback,
) -> LearnedRanker | None:
    """Learn from `lines` and their entries, or return None if a fold lacks right or wrong names."""
    fold_ids = np.random.default_rng(0).permutation(len(lines)) % FOLD_COUNT
    step_count = FOLD_COUNT + 3

    def count_associations(rows: np.ndarray) -> Associations:
        symbols = [lines[row].symbols for row in rows]
        return Associations.from_pairs(symbols, [labels[row] for row in rows], index)

    folds = []
    for fold_id in range(FOLD_COUNT):
        progress(_STAGE, fold_id, step_count)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(fold_ids == fold_id))
        rows = rows[:MAX_EXAMPLES_PER_FOLD]
        batch = LineBatch([lines[row] for row in rows], index)
        associations = count_associations(np.flatnonzero(fold_ids != fold_id))
        candidates = generate_candidates(batch, associations)
        pairs = zip(rows[candidates.lines], index.entries[candidates.forms].tolist(), strict=True)
        targets = np.array([entry in labels[row] for row, entry in pairs], bool)
        if targets.all() or not targets.any():
            return None
        folds.append(_Fold(batch, candidates, targets))
    progress(_STAGE, FOLD_COUNT, step_count)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The iteration counts are fixed.
        lexical_weights = _fit_lexical_model(folds)
        progress(_STAGE, FOLD_COUNT + 1, step_count)
        scorer = _fit_perceptron(folds)
        progress(_STAGE, FOLD_COUNT + 2, step_count)
        for batch, candidates, _ in folds:
            logits = scorer.compute_logits(stack_features(candidates.features))
            candidates.features |= compute_competition_features(batch, candidates, logits)
        reranker = _fit_perceptron(folds)
    progress(_STAGE, step_count, step_count)
    associations = count_associations(np.arange(len(lines)))
    return LearnedRanker(associations, lexical_weights, scorer, reranker)


def _fit_lexical_model(folds: list[_Fold]) -> np.ndarray:
    """Return the weights of the hashed features, and add out-of-fold logits to the candidates."""
    matrices = []
    for batch, candidates, targets in folds:
        rows, hashes = hash_lexical_features(batch, candidates)
        shape = len(targets), HASHED_FEATURE_COUNT
        matrix = sparse.csr_matrix((np.ones(len(rows)), (rows, hashes)), shape)
        # The default logit is an input, so that the sparse weights learn only its errors.
        matrices.append(
            sparse.hstack([matrix, candidates.features["default_logit"][:, None] / 4]).tocsr()
        )
    fold_weights = []
    for held_out in range(LEXICAL_FOLD_COUNT):
        others = [i for i in range(len(folds)) if i % LEXICAL_FOLD_COUNT != held_out]
        model = LogisticRegression(
            C=LEXICAL_REGULARIZATION, solver="liblinear", dual=True, max_iter=12, random_state=0
        ).fit(
            sparse.vstack([matrices[i] for i in others]),
            np.concatenate([folds[i].targets for i in others]),
        )
        fold_weights.append(model.coef_[0, :-1])
        for i in range(held_out, len(folds), LEXICAL_FOLD_COUNT):
            folds[i].candidates.features["lexical_logit"] = matrices[i][:, :-1] @ fold_weights[-1]
    return np.asarray(np.mean(fold_weights, axis=0), np.float32)


def _fit_perceptron(folds: list[_Fold]) -> Perceptron:
    inputs = np.concatenate([stack_features(fold.candidates.features) for fold in folds])
    targets = np.concatenate([fold.targets for fold in folds])
    means, deviations = inputs.mean(axis=0), inputs.std(axis=0) + 0.05
    inputs = (inputs - means) / deviations
    batch_size = min(512, len(inputs))
    epoch_count = int(np.clip(UPDATE_COUNT * batch_size / len(inputs), 4, 40))
    model = MLPClassifier(
        (HIDDEN_SIZE,),
        alpha=WEIGHT_DECAY / len(inputs),
        batch_size=batch_size,
        learning_rate_init=0.003,
        random_state=np.random.RandomState(0),  # An integer would repeat one order in each epoch.
    )
    # Averaging the weights of the later epochs removes the noise of a constant learning rate.
    snapshots = []
    for _ in range(epoch_count):
        model.partial_fit(inputs, targets, classes=[False, True])
        snapshots.append([array.copy() for array in (*model.coefs_, *model.intercepts_)])
    hidden, output, hidden_biases, output_bias = (
        np.mean(arrays, axis=0) for arrays in zip(*snapshots[epoch_count // 2 :], strict=True)
    )
    # Weight decay and averaging distort the probabilities, which Platt scaling corrects.
    logits = Perceptron(hidden, hidden_biases, output[:, 0], output_bias).compute_logits(inputs)
    platt = LogisticRegression().fit(logits[:, None], targets)
    slope, intercept = platt.coef_[0, 0], platt.intercept_[0]
    hidden = hidden / deviations[:, None]
    return Perceptron(
        hidden,
        hidden_biases - means @ hidden,
        slope * output[:, 0],
        slope * output_bias + intercept,
    )
