"""Tagging over HTTP, with the same pipeline as `kgner predict`."""

from kgner.errors import import_optional

for _module in ("fastapi", "python_multipart", "uvicorn"):
    import_optional(_module, "serve")

from kgner.serving.app import create_app  # noqa: E402
from kgner.serving.server import serve  # noqa: E402

__all__ = ["create_app", "serve"]
