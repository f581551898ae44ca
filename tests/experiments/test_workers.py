import os
import signal

import psutil

from kgner.experiments.workers import run_tasks
from kgner.model.config import load_config


def make_job(seed):
    return {
        "config": load_config("crf", seed=seed).model_dump(),
        "train": [("胃痛两天", [(0, 2, "症状")])] * 20,
        "texts": ["胃痛两天"],
        "vectors": None,
        "knowledge_hash": None,
        "lexicon": [],
        "states": None,
    }


def test_workers_are_reused_and_crash_fails_only_current_job():
    before = set(psutil.Process().children())
    events, started = {}, set()

    def generate_tasks():
        for seed in range(5):
            started.update(workers := set(psutil.Process().children()) - before)
            if seed == 1:
                os.kill(workers.pop().pid, signal.SIGTERM)
            yield make_job(seed), events.setdefault(seed, {}).update

    run_tasks(generate_tasks(), ["cpu", "cpu"], threads=1)
    assert "process died" in events.pop(0)["failure"]["reason"]
    assert [event["outcome"]["predictions"][0][0][:3] for event in events.values()] == [
        [0, 2, "症状"]
    ] * 4
    assert len(started) == 3
    assert set(psutil.Process().children()) == before
