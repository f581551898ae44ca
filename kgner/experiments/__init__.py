"""Studies that compare variants of a model and tell a gain from noise."""

from kgner.experiments.experiment import Experiment
from kgner.experiments.results import Results
from kgner.experiments.study import Study, list_studies, load_study

__all__ = ["Experiment", "Results", "Study", "list_studies", "load_study"]
