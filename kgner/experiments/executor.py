"""Execution of the runs whose outcomes a study directory does not yet contain."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kgner.experiments import hardware
from kgner.experiments.directory import StudyDirectory
from kgner.experiments.job import Failure, Job, describe_failure
from kgner.experiments.plan import get_encoder_mode
from kgner.experiments.runs import ExperimentRun, hash_encoder, serialize_documents
from kgner.experiments.workers import Task, run_tasks
from kgner.progress import ProgressCallback


class Estimate(NamedTuple):
    """The numbers of distinct and of pending runs, and the approximate time for the latter."""

    runs: int
    pending: int
    fine_tuned: int
    workers: int
    seconds: float


@dataclass(frozen=True)
class RunExecutor:
    """Trains runs on `device` with `workers` processes, and stores outcomes in `directory`."""

    directory: StudyDirectory
    device: str
    workers: int | None
    is_gpu: bool

    def estimate_cost(self, runs: Sequence[ExperimentRun]) -> Estimate:
        pending = self.list_pending(runs)
        workers = len(self._assign_devices(pending))
        seconds = sum(map(self._estimate_seconds, pending))
        for (path, _), group in self._group_by_state_cache(pending).items():
            if not path.exists():
                seconds += hardware.estimate_encoding_seconds(
                    sum(map(len, _list_texts(group))), self.is_gpu
                )
        tuned = sum(get_encoder_mode(run.config) == "fine-tuned" for run in pending)
        distinct = len({run.key for run in runs})
        return Estimate(distinct, len(pending), tuned, workers, seconds / workers)

    def execute_pending(
        self, runs: Sequence[ExperimentRun], progress: ProgressCallback, description: str
    ) -> dict[str, Failure]:
        """Execute the `runs` that have no stored outcome, and return the failures by run key."""
        pending = self.list_pending(runs)
        failures = self._precompute_shared_inputs(pending, progress)
        pending = [run for run in pending if run.key not in failures]
        costs = {run.key: self._estimate_seconds(run) for run in pending}
        completed = dict.fromkeys(costs, 0.0)

        def handle_event(key: str, event: dict[str, Any]) -> None:
            if "outcome" in event:
                self.directory.save_outcome(key, event["outcome"])
            elif "failure" in event:
                failures[key] = event["failure"]
            completed[key] = event.get("done", 1) * costs[key]
            fraction = sum(completed.values()) / sum(costs.values())
            progress(f"{description} {len(pending):,} runs, per cent", int(100 * fraction), 100)

        def generate_tasks() -> Iterator[Task]:
            for run in pending:
                yield self._build_job(run), partial(handle_event, run.key)

        devices = self._assign_devices(pending)
        run_tasks(generate_tasks(), devices, max(1, hardware.count_cores() // len(devices)))
        return failures

    def list_pending(self, runs: Sequence[ExperimentRun]) -> list[ExperimentRun]:
        distinct = {run.key: run for run in runs}
        return [run for key, run in distinct.items() if self.directory.load_outcome(key) is None]

    def _precompute_shared_inputs(
        self, runs: Sequence[ExperimentRun], progress: ProgressCallback
    ) -> dict[str, Failure]:
        """Cache encoder states and graph vectors. An error fails only the `runs` that need them."""
        from kgner.knowledge.embedding import load_default_vectors
        from kgner.model.tagger import KGEnhancedTagger

        steps: list[tuple[Callable[[], object], list[ExperimentRun]]] = []
        for (path, _), group in self._group_by_state_cache(runs).items():
            tagger = KGEnhancedTagger(config=group[0].config, device=self.device)
            steps.append((partial(tagger.cache_states, _list_texts(group), path, progress), group))
        graph_runs = [run for run in runs if run.config.reads_vectors and not run.vectors]
        for model in dict.fromkeys(run.config.graph_model for run in graph_runs):
            group = [run for run in graph_runs if run.config.graph_model == model]
            steps.append((partial(load_default_vectors, model, progress=progress), group))
        failures: dict[str, Failure] = {}
        for step, group in steps:
            try:
                if any(run.key not in failures for run in group):
                    step()
            except Exception as error:
                failures |= dict.fromkeys((run.key for run in group), describe_failure(error))
        return failures

    def _build_job(self, run: ExperimentRun) -> Job:
        states, vectors = self._get_state_cache_path(run), _get_vectors_directory(run)
        return {
            "config": run.config.model_dump(),
            "train": serialize_documents(run.split.train),
            "texts": [document.text for document in run.split.test],
            "vectors": str(vectors) if vectors else None,
            "knowledge_hash": run.inputs.get("knowledge"),
            "lexicon": list(run.lexicon),
            "states": str(states) if states else None,
            "plugins": run.config.plugins,
        }

    def _get_state_cache_path(self, run: ExperimentRun) -> Path | None:
        if not run.config.has_transformer or run.config.trained_layers == "all":
            return None
        return self.directory.private / f"states-{hash_encoder(run.config.encoder)}.sqlite"

    def _group_by_state_cache(
        self, runs: Sequence[ExperimentRun]
    ) -> dict[tuple[Path, tuple], list[ExperimentRun]]:
        """Group the `runs` whose frozen layers give equal hidden states, by cache file."""
        groups = defaultdict(list)
        for run in runs:
            if path := self._get_state_cache_path(run):
                frozen = run.config.window, run.config.encoder_depth, run.config.trained_layers
                groups[path, frozen].append(run)
        return groups

    def _assign_devices(self, runs: Sequence[ExperimentRun]) -> list[str]:
        # Workers never run the calling script, so parts that it registers train in this process.
        workers = 1 if any("__main__" in run.config.plugins for run in runs) else self.workers
        return hardware.assign_worker_devices(self.device, workers, [run.config for run in runs])

    def _estimate_seconds(self, run: ExperimentRun) -> float:
        return hardware.estimate_run_seconds(run.config, run.character_count, self.is_gpu)


def _get_vectors_directory(run: ExperimentRun) -> Path | None:
    from kgner.knowledge.embedding import get_default_vectors_directory

    if run.config.knowledge and run.vectors:
        return run.vectors
    if run.config.reads_vectors:
        return get_default_vectors_directory(run.config.graph_model)
    return None


def _list_texts(runs: Sequence[ExperimentRun]) -> list[str]:
    parts = {id(part): part for run in runs for part in run.split}.values()
    return list(dict.fromkeys(document.text for part in parts for document in part))
