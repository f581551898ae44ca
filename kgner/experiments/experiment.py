"""A study applied to data: selection on dev records, test runs, and reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from statistics import fmean
from typing import Any

from kgner import __version__
from kgner.document import Document, Term, check_gold
from kgner.errors import KgnerError
from kgner.experiments import hardware
from kgner.experiments.directory import PRIVATE, StudyDirectory
from kgner.experiments.executor import Estimate, RunExecutor
from kgner.experiments.job import Failure
from kgner.experiments.lexicons import measure_lexicons
from kgner.experiments.plan import Plan, make_plan
from kgner.experiments.results import (
    Results,
    RunResult,
    collect_variants,
    compare_variants,
    score_run,
)
from kgner.experiments.runs import ExperimentRun, hash_documents, list_runs
from kgner.experiments.selection import Candidate, expand_grid, select_plan
from kgner.experiments.study import Study
from kgner.files import PathLike
from kgner.io import read_terms
from kgner.io.groups import get_group_columns
from kgner.io.splits import Split, make_splits
from kgner.progress import ProgressCallback, ignore_progress
from kgner.scoring import count_shared_texts

MAX_SEEDS = 1000
MAX_DEV_OVERLAP = 0.5  # The fraction of test records that may also be dev records.


class Experiment:
    """Runs `study` into the directory `folder`, skipping the runs that it already contains.

    With `dev`, variants and grid points are selected on those records, and only the best variant,
    its baseline and its control are tested, unless `test_all` is set. With `folds`, `train` and
    `test` are cross-validated together. Folds and intervals treat the records of one `group_by`
    value, by default one patient or note, as a unit. `records` trains on a sample of that size.
    `only` takes names or patterns of variants. `lexicon` takes terms or term list files.
    `fine_tune` defaults to true on a GPU. `overwrite` allows replacing edited reports.
    """

    def __init__(
        self,
        study: Study,
        train: Iterable[Document],
        test: Iterable[Document] = (),
        *,
        folder: PathLike,
        dev: Iterable[Document] | None = None,
        test_all: bool = False,
        seeds: int = 3,
        folds: int | None = None,
        group_by: str | None = None,
        records: int | None = None,
        only: Sequence[str] = (),
        fine_tune: bool | None = None,
        vectors: PathLike | None = None,
        lexicon: Iterable[Term | PathLike] = (),
        device: str = "auto",
        workers: int | None = None,
        overwrite: bool = False,
    ) -> None:
        if not 1 <= seeds <= MAX_SEEDS:
            raise KgnerError(f"`seeds` must be between 1 and {MAX_SEEDS}, got {seeds}.")
        self.study, self.seeds = study, seeds
        self._test_all, self._group_by, self._overwrite = test_all, group_by, overwrite
        self._directory = StudyDirectory(folder)
        self._executor = RunExecutor(self._directory, device, workers, hardware.is_gpu(device))
        self._data = {"train": list(train), "test": list(test)}
        self._splits = make_splits(
            self._data["train"], self._data["test"], folds=folds, records=records, group_by=group_by
        )
        if dev is not None:
            self._data["dev"] = list(dev)
            _check_dev(**self._data, folds=folds)
        elif study.grid:
            raise KgnerError(f"{study.name} has a [grid], which needs --dev FILE to select on.")
        for documents in self._data.values():
            check_gold(documents)
        self._vectors, self._lexicons = Path(vectors) if vectors else None, _read_lexicons(lexicon)

        self.plan = make_plan(
            study, self._executor.is_gpu if fine_tune is None else fine_tune, only
        )
        if vectors and len({arm.config.graph_model for arm in self.plan.arms}) > 1:
            raise KgnerError("This study compares graph models, so it cannot take --vectors.")
        self._dev_runs: list[ExperimentRun] = []
        if dev is not None:
            dev_split = Split(self._splits[0].train, self._data["dev"])
            self._dev_runs = self._list_runs(Plan(expand_grid(study, self.plan), []), [dev_split])

    def estimate(self) -> Estimate:
        """Return the cost of `run`. Until selection ends, assume that the last variant wins."""
        if self._executor.list_pending(self._dev_runs):
            candidates = [Candidate(run.arm, rank) for rank, run in enumerate(self._dev_runs)]
        else:
            candidates = self._score_candidates()
        test_runs = self._list_runs(self._select_plan(candidates), self._splits)
        return self._executor.estimate_cost([*self._dev_runs, *test_runs])

    def run(self, progress: ProgressCallback = ignore_progress) -> Results:
        """Execute the pending runs and write the reports. Failed runs are in `Results.failures`."""
        from kgner.experiments.reports import check_reports_unmodified, write_reports

        with self._directory.lock():
            if not self._overwrite:
                check_reports_unmodified(self._directory)
            failures = self._executor.execute_pending(self._dev_runs, progress, "Selecting with")
            candidates = self._score_candidates()
            plan = self._select_plan(candidates)
            test_runs = self._list_runs(plan, self._splits)
            failures |= self._executor.execute_pending(test_runs, progress, "Training")
            failed = [
                (run, failures[run.key])
                for run in (*self._dev_runs, *test_runs)
                if run.key in failures
            ]
            log_path = self._log_failures(failed)
            if not (variants := collect_variants(plan.arms, self._score_runs(test_runs))):
                raise KgnerError(
                    f"Every run failed (see {log_path}). The first: {failed[0][1]['reason']}"
                )
            lexicons = measure_lexicons(self.plan.arms, self._splits, self._vectors, self._lexicons)
            results = Results(
                metadata=self._build_metadata(),
                variants=variants,
                comparisons=compare_variants(
                    plan.comparisons, variants, lexicons, self._splits, self._group_by
                ),
                candidates=candidates,
                lexicons=lexicons,
                failures=[
                    {"variant": run.arm.label, "seed": run.config.seed, "reason": error["reason"]}
                    for run, error in failed
                ],
            )
            write_reports(results, self._directory)
        return results

    def _list_runs(self, plan: Plan, splits: Sequence[Split]) -> list[ExperimentRun]:
        terms = [term for lexicon in self._lexicons.values() for term in lexicon]
        return list_runs(plan.arms, splits, self.seeds, self._vectors, terms)

    def _score_runs(self, runs: Sequence[ExperimentRun]) -> Iterable[RunResult]:
        outcomes = ((run, self._directory.load_outcome(run.key)) for run in runs)
        return (score_run(run, outcome) for run, outcome in outcomes if outcome)

    def _score_candidates(self) -> list[Candidate]:
        arms, f1_scores = {}, defaultdict(list)
        for result in self._score_runs(self._dev_runs):
            arms[result.run.arm.label] = result.run.arm
            f1_scores[result.run.arm.label].append(result.scores.micro.f1)
        return [Candidate(arm, fmean(f1_scores[label])) for label, arm in arms.items()]

    def _select_plan(self, candidates: Sequence[Candidate]) -> Plan:
        return select_plan(self.plan, candidates, self._test_all) if self._dev_runs else self.plan

    def _log_failures(self, failed: Sequence[tuple[ExperimentRun, Failure]]) -> Path:
        name = f"{PRIVATE}/failures.log"
        (self._directory.path / name).unlink(missing_ok=True)
        if failed:
            entries = (f"{r.arm.label}, seed {r.config.seed}\n{e['details']}\n" for r, e in failed)
            self._directory.write_file(name, "\n".join(entries))
        return self._directory.path / name

    def _build_metadata(self) -> dict[str, Any]:
        data = {
            part: {
                "records": len(documents),
                "entities": sum(len(document.entities) for document in documents),
                "hash": hash_documents(documents),
            }
            for part, documents in self._data.items()
        }
        libraries = {name: version(name) for name in ("torch", "transformers", "pykeen", "numpy")}
        tested = [document for split in self._splits for document in split.test]
        return {
            "study": self.study.model_dump(mode="json", exclude_defaults=True)
            | {"name": self.study.name, "description": self.study.description},
            "seeds": self.seeds,
            "folds": len(self._splits),
            "group_columns": get_group_columns(tested, self._group_by),
            "data": data,
            "dev_test_overlap": count_shared_texts(self._data["test"], self._data.get("dev", ())),
            "vectors": self._vectors and self._vectors.resolve().name,
            "lexicon_terms": sum(map(len, self._lexicons.values())),
            "versions": {"kgner": __version__, "python": python_version(), **libraries},
        }


def _read_lexicons(entries: Iterable[Term | PathLike]) -> dict[str, list[Term]]:
    """Return the terms by file name. Those given directly are under "lexicon"."""
    lexicons: dict[str, list[Term]] = defaultdict(list)
    for entry in entries:
        if isinstance(entry, Term):
            lexicons["lexicon"].append(entry)
        else:
            lexicons[Path(entry).name] += read_terms(entry)
    return dict(lexicons)


def _check_dev(
    train: list[Document], test: list[Document], dev: list[Document], folds: int | None
) -> None:
    if folds:
        raise KgnerError("--dev selects for one training set, so it cannot be used with --folds.")
    train_labels, dev_labels = (
        {e.label for d in part for e in d.entities} for part in (train, dev)
    )
    if not dev_labels & train_labels:
        raise KgnerError(
            f"--dev has no entity of a training type ({', '.join(sorted(train_labels))}). "
            "Give labelled records, or rename their types with `kgner clean --rename`."
        )
    shared_count = count_shared_texts(test, dev)
    if shared_count > MAX_DEV_OVERLAP * sum(bool(document.entities) for document in test):
        raise KgnerError(
            f"{shared_count:,} test records are also --dev records, so selection would use the "
            "test data. Make a dev file from the training data with `kgner split`."
        )
