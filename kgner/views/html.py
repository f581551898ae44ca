"""Self-contained HTML pages, which load nothing and run only their own inline script."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import TYPE_CHECKING

from kgner.document import Document, Entity
from kgner.files import PathLike, write_file_atomically
from kgner.views.comparison import render_comparison
from kgner.views.markup import read_asset, render_documents

if TYPE_CHECKING:
    from kgner.scoring import Scores

PAGE_SUFFIXES = (".html", ".htm")

_HEAD = """<!doctype html>
<html lang="zh-CN">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ max-width: 76rem; margin: 2rem auto; padding: 0 1rem; background: #f5f6f8 }}
h1 {{ font: 600 1.3rem system-ui, sans-serif; color: #1c2430 }}
@page {{ margin: 15mm }}
@media print {{ body {{ margin: 0; padding: 0; background: none }} }}
{style}</style>
<script type="module">{script}</script>
<h1>{title}</h1>
"""
_SCRIPT_ENTRY = 'addMentionIndex(document.querySelector(".kgner"), (zh, en) => `${zh} ${en}`);'


def write_page(documents: Iterable[Document], path: PathLike) -> None:
    """Write `documents` with their entities to `path`, holding one in memory at a time."""
    _write_html("实体 Entities", render_documents(documents), path)


def write_comparison(
    gold: Sequence[Document],
    predicted: Sequence[Sequence[Entity]],
    path: PathLike,
    scores: "Scores | None" = None,
    examples: int | None = None,
) -> None:
    """Write the scores, and each record's gold entities beside the predicted ones.

    `scores` are computed if None. `examples` is the number of quoted errors of each kind.
    """
    body = render_comparison(gold, predicted, scores=scores, examples=examples)
    _write_html("标注与预测 Gold and predicted", body, path)


def _write_html(title: str, body: Iterable[str], path: PathLike) -> None:
    script = read_asset("mention_index.js") + _SCRIPT_ENTRY
    digest = b64encode(sha256(script.encode()).digest()).decode()
    with (
        write_file_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="\n") as file,
    ):
        style = read_asset("style.css")
        file.write(_HEAD.format(title=title, style=style, script=script, digest=digest))
        file.writelines(body)
        file.write("\n</html>\n")
