"""Distributing jobs over processes that are reused, and replaced when one dies.

Workers are plain subprocesses that exchange JSON lines. Unlike multiprocessing's, they never run
the caller's script again, and they stop as soon as the caller is killed.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

from kgner.experiments.job import Failure, Job, Listener, run_job

Task = tuple[Job, Listener]


def run_tasks(tasks: Iterable[Task], devices: Sequence[str], threads: int) -> None:
    """Run each job on the next free device. Listeners are called from this thread."""
    if len(devices) == 1:
        for job, listener in tasks:
            run_job(job, devices[0], listener)
        return
    pending = iter(tasks)
    events: SimpleQueue[tuple[_Worker, dict[str, Any] | None]] = SimpleQueue()
    busy: dict[_Worker, Listener] = {}

    def dispatch_task(device: str, worker: "_Worker | None" = None) -> None:
        if task := next(pending, None):
            worker = worker or _Worker(device, threads, events.put)
            job, busy[worker] = task
            worker.send(job)
        elif worker:
            del busy[worker]
            worker.stop()

    try:
        for device in devices:
            dispatch_task(device)
        while busy:
            worker, event = events.get()
            if event is not None:
                busy[worker](event)
                if "done" not in event:
                    dispatch_task(worker.device, worker)
            elif worker in busy:
                busy.pop(worker)({"failure": _describe_exit(worker.stop())})
                dispatch_task(worker.device)
    finally:
        for worker in busy:
            worker.stop()


class _Worker:
    def __init__(self, device: str, threads: int, emit_event: Callable[[Any], None]) -> None:
        self.device = device
        environment = {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve_jobs({device!r})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment | {"MKL_NUM_THREADS": str(threads)},
            encoding="ascii",
        )
        Thread(target=self._read_events, args=(emit_event,), daemon=True).start()

    def send(self, job: Job) -> None:
        with suppress(OSError):  # It has died, which its listener reports.
            print(json.dumps(job), file=self._process.stdin, flush=True)

    def stop(self) -> int:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        self._process.kill()
        return self._process.wait()

    def _read_events(self, emit_event: Callable[[Any], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as lines, suppress(ValueError):  # A line cut off by a kill.
            for line in lines:
                emit_event((self, json.loads(line)))
        emit_event((self, None))


def _describe_exit(status: int) -> Failure:
    reason = f"Its process died with status {status}. If memory ran out, use fewer --workers."
    return {"reason": reason, "details": reason}


def serve_jobs(device: str) -> None:
    """Run the jobs on standard input on `device`, until the stream closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests = os.fdopen(os.dup(0), encoding="ascii")
    replies = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)  # What libraries print must not mix with the replies.
    jobs: SimpleQueue[str] = SimpleQueue()

    def read_jobs() -> None:
        for line in requests:
            jobs.put(line)
        os._exit(0)

    def send_event(event: dict[str, Any]) -> None:
        print(json.dumps(event), file=replies, flush=True)

    Thread(target=read_jobs, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            run_job(json.loads(jobs.get()), device, send_event)
    os._exit(0)
