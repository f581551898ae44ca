import numpy as np
import pytest
import torch

from kgner.document import Document, Entity
from kgner.errors import KgnerError
from kgner.model.config import load_config
from kgner.model.network.encoders import Transformer
from kgner.model.network.network import Network
from kgner.model.network.tag_heads import SoftmaxHead
from kgner.model.training import objective, trainer
from kgner.model.training.examples import Example, plan_epoch
from kgner.model.training.span_coverage import compute_span_limits, find_unrepresentable_entities


def get_weights(tagger):
    return torch.cat([p.flatten() for p in tagger.model.predictor.backend.network.parameters()])


class InterruptError(Exception):
    pass


def make_interrupt(step):
    def progress(stage, done, total):
        if (stage, done) == ("Training", step):
            raise InterruptError

    return progress


@pytest.mark.parametrize("head", ["softmax", "crf", "span", "span-attention"])
def test_training_options_change_weights_for_each_head(head, make_tagger, tiny_corpus):
    def train_weights(**option):
        keys = {"head": head, "epochs": 8, "learning_rate": 0.05, "dropout": 0.5}
        return get_weights(make_tagger("bert-softmax", **keys, **option).fit(tiny_corpus))

    plain = train_weights()
    assert torch.equal(plain, train_weights())
    options = {"fgm": 1.0, "class_weights": 1.0, "noise_aware": True, "layer_decay": 0.5, "seed": 1}
    for key, value in options.items():
        assert not torch.equal(plain, train_weights(**{key: value})), key


@pytest.mark.parametrize("option", [{"averaging": True}, {"smoothing": 0.3}, {"typo_rate": 0.2}])
def test_averaging_smoothing_and_typos_change_weights(option, make_tagger, tiny_corpus):
    off = {key: type(value)() for key, value in option.items()}
    with_it, without = (make_tagger(epochs=40, **keys).fit(tiny_corpus) for keys in (option, off))
    assert not torch.equal(get_weights(with_it), get_weights(without))


def test_fgm_step_has_epsilon_norm_and_increases_loss(make_tagger, tiny_corpus, monkeypatch):
    seen, loss, forward, real_loss = [], [], Network.forward, SoftmaxHead.compute_loss

    def record_forward(network, arrays, layout, perturbation=None):
        scores = forward(network.eval(), arrays, layout, perturbation)
        if perturbation is not None:
            seen.append(layout.sum_by_window(perturbation.square().sum(dim=1)).sqrt())
        return scores

    def record_loss(head, *arguments):
        loss.append(real_loss(head, *arguments))
        return loss[-1]

    monkeypatch.setattr(Network, "forward", record_forward)
    monkeypatch.setattr(SoftmaxHead, "compute_loss", record_loss)
    make_tagger("bert-softmax", fgm=0.5, epochs=1).fit(tiny_corpus)
    assert seen[1].tolist() == pytest.approx([0.5] * len(tiny_corpus), rel=1e-3)
    assert (loss[1] > loss[0]).all()


def test_class_weights_increase_for_rare_labels():
    spans = np.array([[1, 2, 0]] * 9 + [[1, 2, 1]])
    common, rare = objective.compute_class_weights([Example("肝", spans)], 2, 0.5).tolist()
    assert rare / common == pytest.approx(3) and 9 * common + rare == pytest.approx(10)


@pytest.mark.usefixtures("float32")
def test_frozen_layers_run_once_per_window_and_keep_weights(make_tagger, tiny_corpus, monkeypatch):
    windows, forward_frozen_layers = [], Transformer.forward_frozen_layers
    monkeypatch.setattr(
        Transformer,
        "forward_frozen_layers",
        lambda *args: windows.extend(args[2].lengths) or forward_frozen_layers(*args),
    )
    tagger = make_tagger(epochs=3).fit(tiny_corpus)
    assert len(windows) == len(tiny_corpus)
    trained = tagger.model.predictor.backend.network.encoder.model.encoder.layer
    original = Transformer.from_pretrained(tagger.config.encoder, 1).model.encoder.layer
    pairs = zip(trained, original, strict=True)
    assert [torch.equal(a.output.dense.weight, b.output.dense.weight) for a, b in pairs] == [
        True,
        False,
    ]


def test_resumed_run_matches_uninterrupted_run(make_tagger, tiny_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_SECONDS", 0)
    keys = {"epochs": 4, "batch_characters": 40, "averaging": True, "noise_aware": True}
    whole = make_tagger(**keys).fit(tiny_corpus, tiny_corpus[:3])
    with pytest.raises(InterruptError):
        make_tagger(**keys).fit(
            tiny_corpus, tiny_corpus[:3], progress=make_interrupt(7), checkpoint_directory=tmp_path
        )
    with pytest.raises(KgnerError, match="other data"):
        make_tagger(**keys).fit(tiny_corpus[1:], tiny_corpus[:3], checkpoint_directory=tmp_path)
    resumed = make_tagger(**keys).fit(
        tiny_corpus, tiny_corpus[:3], progress=make_interrupt(3), checkpoint_directory=tmp_path
    )
    assert torch.equal(get_weights(resumed), get_weights(whole))
    assert resumed.history == whole.history


def test_dev_set_selects_best_epoch(make_tagger, tiny_corpus):
    # Labels that training contradicts are matched best part-way through it.
    dev = [
        Document(d.text, [Entity(i, i + 1, "身体") for i in range(len(d.text))])
        for d in tiny_corpus
    ]
    tagger = make_tagger("bert-softmax", epochs=25).fit(tiny_corpus, dev)
    measured = [entry["dev_f1"] for entry in tagger.history]
    assert tagger.evaluate(dev).micro.f1 == pytest.approx(max(measured))
    assert max(measured) > measured[-1]


def test_training_preserves_global_rng_state(make_tagger, tiny_corpus):
    before = torch.get_rng_state()
    make_tagger("lite", epochs=1).fit(tiny_corpus)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("by_length", [False, True])
def test_epoch_covers_each_example_once_in_full_batches(by_length):
    random = np.random.default_rng(0)
    sizes = [*random.integers(5, 120, size=400), 900]
    batches = plan_epoch(sizes, 512, by_length, random)
    assert sorted(index for batch in batches for index in batch) == list(range(401))
    totals = [sum(sizes[index] for index in batch) for batch in batches if batch != [400]]
    assert max(totals) <= 512 and np.mean(totals) > 460


def test_unrepresentable_entities_are_reported(tiny_corpus):
    [nested] = find_unrepresentable_entities(tiny_corpus, load_config("bert-softmax")).values()
    assert [entity.text for _, entity in nested] == ["左肺", "左肺上叶", "膝关节"]
    assert find_unrepresentable_entities(tiny_corpus, load_config()) == {}
    assert list(find_unrepresentable_entities(tiny_corpus, load_config(max_width=4))) == [
        "are longer than 4 characters"
    ]


def test_delimiters_exclude_punctuation_inside_entities():
    documents = [Document("血糖5。6", [Entity(0, 5, "检查")])]
    assert compute_span_limits(documents, load_config()).delimiters == "!?"


def test_self_training_adds_only_new_text_and_resumes_in_either_stage(
    make_tagger, tiny_corpus, tmp_path, monkeypatch
):
    def fit(**options):
        texts = [document.text for document in tiny_corpus]
        tagger, dev = make_tagger(epochs=12), tiny_corpus[3:4]
        return tagger.fit(tiny_corpus[:2], dev, unlabelled=texts * 2, **options)

    def make_stage_interrupt(stage):
        seen = []

        def progress(*event):
            seen.append(event[:2])
            if seen.count(("Training", 5)) == stage:
                raise InterruptError

        return progress

    uninterrupted = fit()
    assert uninterrupted.model.training_metadata["pseudo_labelled_count"] == len(tiny_corpus) - 3
    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_SECONDS", 0)
    for stage in (1, 2):
        with pytest.raises(InterruptError):
            fit(progress=make_stage_interrupt(stage), checkpoint_directory=tmp_path / str(stage))
        assert torch.equal(
            get_weights(fit(checkpoint_directory=tmp_path / str(stage))), get_weights(uninterrupted)
        )


@pytest.mark.parametrize("epochs, warned", [(1, True), (60, False)])
def test_model_without_predictions_logs_warning(epochs, warned, make_tagger, tiny_corpus, caplog):
    make_tagger(epochs=epochs).fit(tiny_corpus)
    assert ("finds no entity" in caplog.text) == warned


def test_crossing_spans_are_reported_for_span_head():
    documents = [Document("左肺上叶癌", [Entity(0, 4, "身体"), Entity(2, 5, "疾病")])]
    [(reason, [(_, entity)])] = find_unrepresentable_entities(documents, load_config()).items()
    assert reason.startswith("cross another entity") and entity.span == (2, 5, "疾病")


def test_dev_with_other_label_names_is_refused(make_tagger, tiny_corpus):
    with pytest.raises(KgnerError, match=r"training data lacks: sym\. Its types are"):
        make_tagger().fit(tiny_corpus, [Document("胃痛", [Entity(0, 2, "sym")])])
