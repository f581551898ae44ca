"""Description of the hardware for benchmark output."""

import os
import platform
import re
from pathlib import Path

FEATURES = ("avx2", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_bf16")


def get_cpu_name() -> str:
    """Return the CPU model, core count, and the instruction sets relevant to int8 and bf16."""
    cpuinfo = Path("/proc/cpuinfo")
    details = cpuinfo.read_text(encoding="utf-8") if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", details)
    features = [feature for feature in FEATURES if feature in details.split()]
    name = model[1] if model else platform.processor()
    return ", ".join([name, f"{os.cpu_count()} cores", *features])
