"""Device selection, compute precision, seeding and device errors."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from numpy.typing import NDArray
from torch import Tensor

from kgner.errors import KgnerError

MIN_FLOAT16_CAPABILITY = (7, 0)  # Older GPUs have no tensor cores, so float16 gains nothing.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "_ALLOC_FAILED")


def select_device(name: str = "auto") -> torch.device:
    """Return the device `name`: cpu, cuda, cuda:N, mps, or auto for the fastest usable one."""
    name = name.lower()
    if name == "cpu":  # Must work even if the GPU driver is broken.
        return torch.device("cpu")
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    names = ["cuda"] * bool(gpu_count) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    names += [f"cuda:{index}" for index in range(gpu_count)]
    if name not in ("auto", *names):
        raise KgnerError(f"This machine has no device {name!r}. Use auto, {', '.join(names)}.")
    device = torch.device(names[0] if name == "auto" else name)
    if device.type == "cuda" and (problem := _diagnose_gpu(device)):
        if name != "auto":
            raise KgnerError(f"{problem} Or use --device cpu.")
        logging.getLogger("kgner").warning(f"{problem} Running on the CPU.")
        return torch.device("cpu")
    return device


def get_compute_dtype(device: torch.device) -> torch.dtype:
    """Return the 16-bit type that `device` supports natively, or float32 if there is none."""
    if device.type != "cuda":
        return torch.bfloat16 if device.type == "cpu" and _cpu_has_bfloat16() else torch.float32
    capability = get_gpu_capability(device)
    if capability >= (8, 0):
        return torch.bfloat16
    return torch.float16 if capability >= MIN_FLOAT16_CAPABILITY else torch.float32


@cache
def get_gpu_capability(device: torch.device) -> tuple[int, int]:
    return torch.cuda.get_device_capability(device)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    enabled = dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled)


def copy_to_device(array: NDArray, device: torch.device) -> Tensor:
    """Return `array` as a tensor on `device`, without waiting for queued CUDA kernels."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


@contextmanager
def report_out_of_memory(advice: str = "") -> Iterator[None]:
    """Convert the errors that torch, cuBLAS and cuDNN raise on a full GPU to KgnerError."""
    try:
        yield
    except RuntimeError as error:
        if not any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES):
            raise
        raise KgnerError(
            f"The GPU is out of memory. {advice}Stop other programs that use it, or use "
            "--device cpu."
        ) from error


@contextmanager
def fork_rng(device: torch.device, seed: int) -> Iterator[None]:
    """Seed the CPU and `device` generators for the block, then restore their states."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        set_seed(device, seed)
        yield


def set_seed(device: torch.device, seed: int) -> None:
    """Seed only the CPU and `device`, which is much faster than `torch.manual_seed`."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def _diagnose_gpu(device: torch.device) -> str | None:
    """Run one kernel on `device`, and return why it failed or None."""
    try:
        with report_out_of_memory():
            torch.ones(1, device=device).item()
    except RuntimeError as error:
        return (
            f"torch {torch.__version__} cannot run on this GPU ({str(error).splitlines()[0]}). "
            f"It is built for {', '.join(torch.cuda.get_arch_list())}. Install a build for this "
            "GPU and driver from https://pytorch.org/get-started/locally."
        )
    return None


@cache
def _cpu_has_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
