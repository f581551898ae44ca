"""Reading the word2vec text format in bounded memory."""

import logging
import re
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kgner.errors import KgnerError
from kgner.io.textfile import read_lines
from kgner.text.normalization import CharacterNormalizer

MAX_WORD_VALUES = 50_000_000  # 100 MB in float16. Single characters are always kept.
MAX_WORD_LENGTH = 16

logger = logging.getLogger("kgner")


def read_word2vec(path: Path, normalizer: CharacterNormalizer) -> dict[str, NDArray[np.float32]]:
    """Return the vector of each normalized token in `path`. The header line is optional.

    Of tokens with one normalized form, the one spelled in that form is kept, or else the first.
    """
    if path.suffix.lower() in (".bin", ".gz", ".bz2", ".zip") or not path.is_file():
        raise KgnerError(f"`static_vectors` must be an uncompressed text file, got {path}.")
    lines = ((n, line.replace("\t", " ")) for n, line in read_lines(path) if line.strip())
    first_line = next(lines, (1, ""))
    if header := re.fullmatch(r" *(\d+) +(\d+) *", first_line[1]):
        expected_count, dimensions = map(int, header.groups())
    else:
        expected_count, dimensions = 0, len(first_line[1].partition(" ")[2].split())
        lines = chain([first_line], lines)  # type: ignore[assignment]
    vectors: dict[str, NDArray[np.float32]] = {}
    row_count = omitted_count = 0
    for number, line in lines:
        row_count += 1
        token, _, values = line.partition(" ")
        if len(token) > 1 and len(vectors) * dimensions >= MAX_WORD_VALUES:
            omitted_count += 1
            continue
        form, fields = normalizer(token), values.split()
        is_phrase = len(fields) > dimensions and not re.match(r"[-+.\d]", fields[0])
        if is_phrase or not form.strip() or len(form) > MAX_WORD_LENGTH:
            continue
        vector = _parse_vector(fields, dimensions, f"{path}, line {number}")
        if form == token or form not in vectors:
            vectors[form] = vector
    if not vectors:
        raise KgnerError(f"{path} has no vectors. A line is a token and its numbers.")
    if row_count < expected_count:
        logger.warning(f"{path} has {row_count:,} vectors, and its header says {expected_count:,}.")
    if omitted_count:
        logger.warning(
            f"The last {omitted_count:,} words of {path} are left out: a model stores at most "
            f"{MAX_WORD_VALUES:,} values for words."
        )
    return vectors


def _parse_vector(fields: list[str], dimensions: int, location: str) -> NDArray[np.float32]:
    try:
        vector = np.array(fields, dtype=np.float32)
    except ValueError:
        vector = np.empty(0, dtype=np.float32)
    if not 0 < len(vector) == dimensions or not np.isfinite(vector).all():
        raise KgnerError(
            f"{location} is not a token and {dimensions or 'its'} finite numbers, separated by "
            "spaces. `static_vectors` takes word2vec's text format."
        )
    return vector
