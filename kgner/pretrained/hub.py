"""Loading from the model hub with a prompt error when it is unreachable."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

from kgner.errors import KgnerError
from kgner.files.manifest import MANIFEST, parse_manifest

HUB_TIMEOUT_SECONDS = 8
OFFLINE_ADVICE = (
    "Set HF_ENDPOINT to a mirror of the hub; or download the encoder from ModelScope or on "
    "another machine, and pass its directory to --encoder; or use --preset lite, which needs none."
)

Result = TypeVar("Result")


def load_cached_or_download(
    from_pretrained: Callable[..., Result], name: str, **options: Any
) -> Result:
    """Call `from_pretrained`, using the network only if `name` is neither local nor cached."""
    if not Path(name).is_dir():
        with suppress(OSError):
            return from_pretrained(name, local_files_only=True, **options)
        if not is_hub_name(name):
            raise KgnerError(f"There is no encoder directory at {name}. {OFFLINE_ADVICE}")
        check_hub_access(name)
    return from_pretrained(name, **options)


def is_hub_name(name: str) -> bool:
    """Return whether `name` has the form of a hub name, and is not a likely mistyped path."""
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII) or Path(name).exists():
        return False
    owner, _, repository = name.rpartition("/")
    return not (owner and (Path(owner).exists() or any(Path().glob(f"*/{repository}/{MANIFEST}"))))


def download_model(name: str) -> Path:
    """Return the directory of the kgner model `name`, from the hub's cache if it is complete."""
    from huggingface_hub import snapshot_download

    with suppress(OSError):
        directory = Path(snapshot_download(name, local_files_only=True))
        manifest = parse_manifest(directory)
        if manifest and all((directory / file).exists() for file in manifest["files"]):
            return directory
    check_hub_access(name, MANIFEST, "Give the directory that `kgner train -o` wrote.")
    return Path(snapshot_download(name))


def check_hub_access(name: str, file: str = "config.json", advice: str = OFFLINE_ADVICE) -> None:
    """Raise unless the hub serves `file` of `name` within HUB_TIMEOUT_SECONDS."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    response: Future[object] = Future()

    def request_metadata() -> None:
        try:
            url = hf_hub_url(name, file)
            response.set_result(get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS))
        except Exception as error:
            response.set_exception(error)

    # The HTTP client's timeout covers neither DNS resolution nor trying each address in turn.
    Thread(target=request_metadata, daemon=True).start()
    try:
        response.result(HUB_TIMEOUT_SECONDS)
    except Exception as error:
        raise KgnerError(
            f"{name} is not a local directory, and cannot be downloaded from "
            f"{constants.ENDPOINT} ({type(error).__name__}). Check its name. {advice}"
        ) from error
