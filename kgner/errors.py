"""The user-facing exception, and the import of optional dependencies."""

import re
from importlib import import_module
from types import ModuleType


class KgnerError(Exception):
    """An error that the user can correct. The message gives its location and the remedy."""


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise KgnerError with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise KgnerError(
            f"This needs {module}. Install it with: {_build_install_command(extra)}"
        ) from error


def _build_install_command(extra: str) -> str:
    """Return a pip command that lists the packages of `extra`, as kgner is not on an index."""
    from importlib.metadata import requires

    packages = re.findall(rf"(.+); extra == .{extra}.", "\n".join(requires("kgner") or ()))
    return "pip install " + " ".join(f'"{package}"' for package in packages)
