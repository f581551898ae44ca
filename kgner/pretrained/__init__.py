"""The model directories that ship with kgner."""

from importlib.util import find_spec
from pathlib import Path

from kgner.files import PathLike
from kgner.pretrained.hub import download_model, is_hub_name


def parse_model_path(text: str) -> Path:
    """Return `text` as a Path. A missing ./PATH is made absolute, so it is never a hub name."""
    path = Path(text)
    return path.absolute() if text.startswith(".") and not path.exists() else path


def resolve_model_path(model: PathLike) -> Path:
    """Return the directory of `model`: a path, else a shipped model or the hub's OWNER/NAME."""
    path = parse_model_path(model) if isinstance(model, str) else Path(model)
    name = path.as_posix()
    if "/" in name and is_hub_name(name) and find_spec("huggingface_hub"):
        return download_model(name)
    shipped = Path(__file__).parent / path.name
    is_bare_name = str(path) == path.name and not path.exists()
    return shipped if is_bare_name and (shipped / "kgner.json").is_file() else path
