"""Define a study in Python and run it: does knowing terms help a small network?

The bundled sample is synthetic, so these scores say nothing about accuracy on real records.
Usage: python examples/study.py [DIRECTORY]
"""

import sys
import tempfile

from kgner.experiments import Experiment, Study
from kgner.sample import sample_corpus

study = Study(
    name="terms",
    description="Does a network with no encoder gain from matching the graph's terms?",
    preset="lite",
    settings={"context": ["conv:64"], "head": "softmax", "epochs": 3, "learning_rate": 0.02},
    variants={
        "no knowledge": {"knowledge": []},  # The first variant is the baseline.
        "terms": {"knowledge": ["terms"]},  # kgner adds its shuffled control.
    },
)
train, test = sample_corpus()

with tempfile.TemporaryDirectory() as temporary_directory:
    directory = sys.argv[1] if len(sys.argv) > 1 else temporary_directory
    results = Experiment(study, train, test, folder=directory, seeds=3, workers=1).run()

for name, variant in results.variants.items():
    print(f"{name}: F1 {variant.mean():.3f} ± {variant.spread():.3f}")
for pair, difference in results.comparisons.items():
    interval = f"{difference.low:+.3f} to {difference.high:+.3f}"
    print(f"{pair.variant} against {pair.baseline}: {difference.verdict}, {interval}")
