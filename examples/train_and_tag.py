"""Train a small tagger on the bundled sample, save it, load it and tag with it.

The sample is synthetic, so the score says nothing about accuracy on real records.
"""

import tempfile
from pathlib import Path

import kgner
from kgner.sample import sample_corpus

train, test = sample_corpus()  # For your own data: kgner.read_corpus("train.jsonl")
tagger = kgner.KGEnhancedTagger("lite", knowledge=["terms", "affixes"], epochs=8).fit(train)
print(f"F1 {tagger.evaluate(test).micro.f1:.3f}")

with tempfile.TemporaryDirectory() as directory:
    model, dictionary = Path(directory, "model"), Path(directory, "terms.tsv")
    tagger.save(model)
    dictionary.write_text("高血压\t疾病\tI10\n", encoding="utf-8")
    pipeline = kgner.load(model, dictionaries=[dictionary])

for entity in pipeline("否认高血压史，左膝关节疼痛三月。").entities:
    print(entity.start, entity.end, entity.text, entity.label, entity.assertion, entity.code)
