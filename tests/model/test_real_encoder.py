"""The one test that downloads and runs bert-base-chinese."""

from kgner import KGEnhancedTagger
from kgner.sample import sample_corpus
from kgner.text.vocabulary import UNKNOWN


def test_bert_base_chinese_learns_the_sample(tiny_vectors):
    train, test = sample_corpus()
    tagger = KGEnhancedTagger("quick", vectors=tiny_vectors, epochs=20).fit(train[::2])
    assert tagger.evaluate(test[::2]).micro.f1 > 0.5

    preprocessor = tagger.model.predictor.preprocessor
    [(_, folded)] = preprocessor.split_text("ＣＴ示 T2N0M0 [SEP]“髋”髌")
    tokens = preprocessor.collate_batch([folded]).arrays["input_ids"][1:-1]
    assert (tokens == UNKNOWN).tolist() == [False] * 19 + [True]
