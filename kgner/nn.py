"""The graph embedding layer and the CRF, as modules over padded batches with a mask.

Shapes: B sequences, T positions, K tags. Positions where the mask is false are skipped.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from kgner.document import Term
from kgner.files import PathLike
from kgner.knowledge.vectors import GraphVectors
from kgner.model.config import parse_config
from kgner.model.decoding.crf import OUTSIDE, LinearChainCRF
from kgner.model.network.fusion import KnowledgeEmbedding
from kgner.model.network.tag_heads import compute_crf_loss
from kgner.model.training.knowledge_builder import build_knowledge
from kgner.progress import ignore_progress
from kgner.text.normalization import get_default_normalizer
from kgner.text.vocabulary import END_MARK, START_MARK


class GraphEmbedding(nn.Module):
    """Maps code points [B, T] to the features of `sources`, [B, T, output_dim].

    The tables come from `vectors`, or else the shipped graph, and are not in the state dict.
    """

    def __init__(
        self,
        sources: Sequence[str] = ("graph", "terms", "affixes"),
        vectors: PathLike | GraphVectors | None = None,
        lexicon: Iterable[Term] = (),
    ) -> None:
        super().__init__()
        if vectors is not None and not isinstance(vectors, GraphVectors):
            vectors = GraphVectors.load(vectors)
        config = parse_config({"encoder": "none", "knowledge": sources}, "sources")
        self.knowledge = build_knowledge(config, vectors, list(lexicon), [], ignore_progress)
        self.embedding = KnowledgeEmbedding(self.knowledge.featurizers, None)
        self.output_dim = self.embedding.output_dim

    def forward(self, code_points: Tensor, mask: Tensor) -> Tensor:
        """Return the features of `code_points`, with zeros where `mask` is false."""
        rows = zip(code_points.cpu(), mask.cpu().bool(), strict=True)
        texts = ["".join(map(chr, codes[selected].tolist())) for codes, selected in rows]
        text = "".join(
            START_MARK + x + END_MARK for x in get_default_normalizer().normalize_many(texts)
        )
        _, positions = _pack_mask(mask)
        inputs = {
            name: torch.from_numpy(array[positions]).to(code_points.device)
            for name, array in self.knowledge.compute_features(text).items()
        }
        features = self.embedding(inputs, code_points)
        output = features.new_zeros(*mask.shape, self.output_dim)
        return output.index_put((mask.bool(),), features)


class CRF(nn.Module):
    """A linear-chain CRF over `tag_names` in BIO, BIOES or BMES, which allows only legal paths.

    A sequence starts from and ends in "O". `transitions` is indexed [from, to].
    """

    def __init__(self, tag_names: Sequence[str]) -> None:
        super().__init__()
        if "O" not in tag_names:
            raise ValueError(f'`tag_names` must include "O", got {list(tag_names)}.')
        self.transitions = nn.Parameter(torch.zeros(len(tag_names), len(tag_names)))
        # The recursions need "O" at index OUTSIDE. This swap is its own inverse.
        self._order, outside = np.arange(len(tag_names)), list(tag_names).index("O")
        self._order[[OUTSIDE, outside]] = outside, OUTSIDE
        self._constraints = _build_constraints([tag_names[int(index)] for index in self._order])

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """Return the negative log-likelihood [B] of `tags` [B, T] under `emissions` [B, T, K]."""
        scores, transitions, lengths, positions = self._pack_inputs(emissions, mask)
        selected_tags = tags[mask.bool()].numpy(force=True)
        if (selected_tags < 0).any():
            raise ValueError("`tags` is negative where `mask` is true. Use mask = tags >= 0.")
        path = np.full(len(scores), OUTSIDE)
        path[positions] = self._order[selected_tags]
        if np.isinf(self._constraints[path[:-1], path[1:]]).any():
            raise ValueError("`tags` has an illegal transition, such as O to I-X.")
        return compute_crf_loss(scores, transitions, self._constraints, path, lengths)

    def decode(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """Return the best legal tags [B, T], with -100 where `mask` is false."""
        crf, positions = self._build_chain(emissions, mask)
        tags = torch.full(mask.shape, -100, device=mask.device)
        tags[mask.bool()] = tags.new_tensor(self._order[crf.decode_viterbi()[positions]])
        return tags

    def compute_marginals(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """Return each tag's probability [B, T, K], without gradients."""
        crf, positions = self._build_chain(emissions, mask)
        output = torch.zeros_like(emissions)
        output[mask.bool()] = output.new_tensor(crf.compute_marginals()[positions][:, self._order])
        return output

    def _build_chain(self, emissions: Tensor, mask: Tensor) -> tuple[LinearChainCRF, NDArray]:
        scores, transitions, lengths, positions = self._pack_inputs(emissions, mask)
        masked_transitions = transitions.numpy(force=True) + self._constraints
        return LinearChainCRF(scores.numpy(force=True), masked_transitions, lengths), positions

    def _pack_inputs(
        self, emissions: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, list[int], NDArray]:
        if emissions.shape != (expected_shape := (*mask.shape, len(self._order))):
            raise ValueError(f"`emissions` must be {expected_shape}, got {tuple(emissions.shape)}.")
        lengths, positions = _pack_mask(mask)
        dtype = torch.promote_types(emissions.dtype, torch.float32)
        scores = emissions.new_zeros(sum(lengths), len(self._order), dtype=dtype)
        scores[positions] = emissions[mask.bool()][:, self._order].to(dtype)
        return scores, self.transitions[self._order][:, self._order].to(dtype), lengths, positions


def _pack_mask(mask: Tensor) -> tuple[list[int], NDArray]:
    """Return the packed lengths, with two special tokens each, and the indices of true cells."""
    counts = mask.bool().sum(dim=1).numpy(force=True)
    rows = np.repeat(np.arange(len(counts)), counts)
    return (counts + 2).tolist(), np.arange(len(rows)) + 2 * rows + 1


def _build_constraints(tag_names: Sequence[str]) -> NDArray:
    """Return 0 for each legal transition between `tag_names`, and -inf for the others."""
    roles = np.array([name[0] if name[1:2] in ("-", "_") else "O" for name in tag_names])
    labels = np.array([name[2:] for name in tag_names])
    is_open, continues = np.isin(roles, list("BIM"))[:, None], np.isin(roles, list("IME"))
    may_end = ~is_open | ("E" not in roles)
    is_legal = np.where(continues, is_open & (labels[:, None] == labels), may_end)
    return np.where(is_legal, 0, -np.inf).astype(np.float32)
