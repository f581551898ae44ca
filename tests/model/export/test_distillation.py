import pytest

from kgner import Document, KGEnhancedTagger, KgnerError
from kgner.model.export.distillation import compare_models, distill, split_comparison_texts


@pytest.mark.parametrize("layers", [None, 1])
def test_student_learns_from_pseudo_labels(layers, tiny_model, tiny_corpus, tmp_path):
    teacher = KGEnhancedTagger.load(tiny_model)
    unlabelled = [document.text for document in tiny_corpus[2:]]
    distill(teacher, tiny_corpus[:2], unlabelled, layers=layers, epochs=150).save(tmp_path)

    student = KGEnhancedTagger.load(tmp_path)
    assert student.evaluate(tiny_corpus[2:]).micro.f1 > 0.9
    assert "左肺" in [entity.text for entity in student.predict(tiny_corpus[0].text)]  # nested
    assert f"labelled {len(unlabelled)} of them" in (tmp_path / "README.md").read_text("utf-8")
    if layers:
        assert len(student.model.predictor.backend.network.encoder.model.encoder.layer) == 1
    else:
        assert not student.config.has_transformer
    assert teacher.evaluate(tiny_corpus).micro.f1 == 1


def test_layers_option_requires_a_transformer_teacher(make_tagger, tiny_corpus):
    with pytest.raises(KgnerError, match="needs a teacher with a transformer"):
        distill(make_tagger("lite", epochs=1).fit(tiny_corpus), tiny_corpus, [], layers=2)


def test_comparison_falls_back_from_test_labels_to_teacher_to_training(tiny_model, tiny_corpus):
    tagger = KGEnhancedTagger.load(tiny_model)
    unannotated, texts = [Document(tiny_corpus[0].text)], [tiny_corpus[0].text]
    results = [
        compare_models(tagger, tagger, *sources, training=tiny_corpus)
        for sources in ((unannotated, texts), ((), texts), ((), ()))
    ]
    assert [(result.reference, result.student.f1) for result in results] == [
        ("test", 0),
        ("teacher", 1),
        ("training", 1),
    ]


def test_comparison_texts_are_excluded_from_training():
    training, comparison = split_comparison_texts(list(map(str, range(50))))
    assert (len(training), len(comparison), len({*training, *comparison})) == (45, 5, 50)
