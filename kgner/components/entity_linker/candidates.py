"""Candidate generation: retrieval for every view of a line, and alignment."""

import numpy as np

from kgner.components.entity_linker.alignment import Alignment, CandidateRows
from kgner.components.entity_linker.arrays import (
    expand_ranges,
    pack_pairs,
    rank_within_groups,
    unpack_pairs,
)
from kgner.components.entity_linker.associations import Associations, BatchEvidence
from kgner.components.entity_linker.line_batch import LineBatch


def generate_candidates(
    batch: LineBatch, associations: Associations | None = None, allowed: np.ndarray | None = None
) -> CandidateRows:
    """Return the candidates of `batch` with their features. `allowed` masks the entries."""
    index = batch.index
    evidence = BatchEvidence(associations, batch) if associations else None
    view_offsets = np.cumsum([0, *(len(line.views) for line in batch.lines)])
    view_lines = np.repeat(np.arange(len(batch.lines)), np.diff(view_offsets))
    ranges = np.array([view for line in batch.lines for view in line.views])
    queries = [line.symbols[start:end] for line in batch.lines for start, end in line.views]
    if evidence:
        for line, view in enumerate(view_offsets[:-1].tolist()):
            queries[view] += evidence.expand_query(line)
    views, forms = index.retrieve_forms(queries, allowed)
    if evidence:
        lines, entries = evidence.retrieve_entries()
        rows, entry_views = expand_ranges(view_offsets[lines], view_offsets[lines + 1])
        keys = pack_pairs(np.append(views, entry_views), np.append(forms, entries[rows]))
        views, forms = unpack_pairs(np.unique(keys))
        if allowed is not None:
            is_allowed = allowed[index.entries[forms]]
            views, forms = views[is_allowed], forms[is_allowed]
    candidates = _align_candidates(batch, view_lines[views], ranges[views], forms)
    if evidence:
        candidates.features |= evidence.compute_features(candidates)
    return candidates


def _align_candidates(
    batch: LineBatch, lines: np.ndarray, ranges: np.ndarray, forms: np.ndarray
) -> CandidateRows:
    """Return the best view and form of each line and entry, unless the line contradicts it."""
    alignment = Alignment(batch, lines, ranges, forms)
    features, weights = alignment.compute_features(), batch.index.lexicon.data["weights"]
    terms = (weight * features[name] for name, weight in weights.items() if name != "bias")
    logits = features["default_logit"] = weights["bias"] + sum(terms)
    order, ranks = rank_within_groups(pack_pairs(lines, batch.index.entries[forms]), logits)
    rows = order[(ranks == 0) & ~alignment.find_contradictions()[order]]
    features = {name: values[rows] for name, values in features.items()}
    return CandidateRows(
        lines[rows], forms[rows], alignment.views[rows], alignment.explained[rows], features
    )
