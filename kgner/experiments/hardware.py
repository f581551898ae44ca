"""How many runs a machine can execute at once, and an estimate of each run's duration."""

from collections.abc import Sequence

from kgner.experiments.plan import get_encoder_mode
from kgner.model.config import Config

# Characters per second for one worker, measured on a Zen 5 core, and guessed for a GPU.
SPEEDS = {
    "cpu": {"encoding": 900, "fine-tuned": 300, "frozen": 11_000, "none": 16_000},
    "gpu": {"encoding": 50_000, "fine-tuned": 12_000, "frozen": 40_000, "none": 40_000},
}
STARTUP_SECONDS = 1
CASCADE_PASSES = 6
GIGABYTES_PER_RUN = {"fine-tuned": 3.0, "frozen": 1.0, "none": 1.0}


def is_gpu(device: str) -> bool:
    from kgner.devices import select_device

    return select_device(device).type != "cpu"


def count_cores() -> int:
    """Return OMP_NUM_THREADS if it is set, or else the physical cores this process may use."""
    import torch

    return torch.get_num_threads()


def assign_worker_devices(device: str, workers: int | None, configs: Sequence[Config]) -> list[str]:
    """Return a device for each worker. By default: one per GPU, or per core as memory allows."""
    import psutil
    import torch

    from kgner.devices import select_device

    selected = select_device(device)
    names = [str(selected)]
    if selected.type == "cuda" and selected.index is None:
        names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if workers is None and selected.type == "cpu":
        gigabytes = max((GIGABYTES_PER_RUN[get_encoder_mode(x)] for x in configs), default=1)
        workers = min(count_cores(), int(psutil.virtual_memory().available / 2**30 / gigabytes))
    count = min(len(names) if workers is None else workers, len(configs))
    return [names[index % len(names)] for index in range(max(count, 1))]


def estimate_run_seconds(config: Config, characters: int, gpu: bool) -> float:
    """Estimate the time for one worker to train `config` on `characters` characters."""
    if config.system == "cascade":
        passes = CASCADE_PASSES * config.cascade_layers**2
        return STARTUP_SECONDS + passes * characters / _get_speed("none", gpu=False)
    passes = config.compute_epoch_count(characters) * (2 if config.fgm else 1)
    return STARTUP_SECONDS + passes * characters / _get_speed(get_encoder_mode(config), gpu)


def estimate_encoding_seconds(characters: int, gpu: bool) -> float:
    return characters / _get_speed("encoding", gpu)


def _get_speed(mode: str, gpu: bool) -> int:
    return SPEEDS["gpu" if gpu else "cpu"][mode]
