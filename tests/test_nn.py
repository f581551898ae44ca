"""The public layers, against enumeration and the tagger's own features."""

from itertools import product

import pytest
import torch

from kgner.nn import CRF, GraphEmbedding


def test_crf_matches_enumeration_with_holes_in_mask():
    torch.manual_seed(0)
    crf = CRF(["B-X", "I-X", "O"]).double()
    torch.nn.init.normal_(crf.transitions)
    emissions = torch.randn(2, 5, 3, dtype=torch.float64, requires_grad=True)
    mask = torch.tensor([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0]])
    paths = [x for x in product(range(3), repeat=3) if (2, 1) not in zip((2, *x), x, strict=False)]
    scores = torch.stack(
        [emissions[0, [1, 3, 4], x].sum() + crf.transitions[(2, *x), (*x, 2)].sum() for x in paths]
    )
    expected = -scores.log_softmax(0)[paths.index((0, 1, 2))]
    losses = crf(emissions, torch.tensor([[-100, 0, -100, 1, 2], [-100] * 5]), mask)
    assert losses.tolist() == pytest.approx([expected.item(), 0])
    inputs = [emissions, crf.transitions]
    gradients = torch.autograd.grad(losses.sum(), inputs)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, inputs))
    assert tuple(crf.decode(emissions, mask)[0, [1, 3, 4]].tolist()) == paths[scores.argmax()]
    begin_probability = scores.softmax(0)[[x[0] == 0 for x in paths]].sum().item()
    assert crf.compute_marginals(emissions, mask)[0, 1, 0] == pytest.approx(begin_probability)


def test_crf_refuses_unfinished_bioes_entity():
    with pytest.raises(ValueError, match="illegal transition"):
        CRF(["O", "B-X", "E-X"])(torch.zeros(1, 2, 3), torch.tensor([[1, 0]]), torch.ones(1, 2))


def test_graph_embedding_ignores_padding(tiny_vectors):
    layer = GraphEmbedding(["graph", "terms", "radical"], tiny_vectors)
    code_points = torch.tensor([list(map(ord, text)) for text in ("膝关节", "节胃痛", "胃痛炎")])
    features = layer(code_points, torch.tensor([[1, 1, 1], [0, 1, 1], [1, 1, 0]]))
    assert features.shape == (3, 3, layer.output_dim)
    assert torch.equal(features[1, 1:], features[2, :2])
    assert features[0].any(dim=1).all() and not features[1, 0].any()
