"""What a model loses when the test text is converted to traditional characters by OpenCC.

python benchmarks/traditional.py MODEL TEST
"""

import sys
from dataclasses import replace

from opencc import OpenCC

from kgner import KGEnhancedTagger, read_corpus
from kgner.scoring import score

STANDARDS = {"s2t": "traditional", "s2tw": "Taiwan", "s2hk": "Hong Kong"}


def main() -> None:
    model, test = sys.argv[1:]
    tagger, gold = KGEnhancedTagger.load(model), read_corpus(test)
    print(f"| text | F1 |\n|---|---|\n| original | {100 * tagger.evaluate(gold).micro.f1:.2f} |")
    for standard, name in STANDARDS.items():
        convert = OpenCC(standard).convert
        converted = [replace(document, text=convert(document.text)) for document in gold]
        assert [len(d.text) for d in converted] == [len(d.text) for d in gold], "Offsets moved."
        predictions = list(tagger.predict_many(document.text for document in converted))
        print(f"| {name} | {100 * score(converted, predictions).micro.f1:.2f} |")


if __name__ == "__main__":
    main()
