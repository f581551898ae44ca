"""Extracting the text layer of a PDF file."""

import logging
import re
import threading
import unicodedata
from contextlib import closing
from pathlib import Path

import pypdfium2

from kgner.errors import KgnerError
from kgner.io.textfile import MAX_RECORD, make_record_size_error

MAX_PAGES = 10_000
# A line that is at least this fraction of the widest line, and this wide, was wrapped.
WRAPPED_FRACTION, MIN_WRAPPED_WIDTH = 0.88, 40

_HEADING = re.compile(r"[^，。；、,;]{1,10}[：:]|\d+[.、]\D")
_RADICAL = re.compile("[\u2f00-\u2fd5]")  # Some producers map 血 to the Kangxi radical U+2F8E.
_SCRIPT_GAP = re.compile("(?<=[\u3400-\u9fff]) (?=[!-~])|(?<=[!-~]) (?=[\u3400-\u9fff])")
_PAGE_NUMBER = re.compile(r"[第共]\s*\d+\s*页|^[-—\s]*\d+(\s*/\s*\d+)?[-—\s]*$")
_OCR_ADVICE = "Run OCR on it first, for example with OCRmyPDF."
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe.

log = logging.getLogger("kgner")


def read_pdf(path: Path) -> str:
    """Return the text of all pages, with wrapped lines joined. Raise if there is none."""
    pages: list[str] = []
    character_count = 0
    try:
        with _pdfium_lock, path.open("rb") as file, closing(pypdfium2.PdfDocument(file)) as pdf:
            if len(pdf) > MAX_PAGES:
                raise KgnerError(f"{path} is over the limit of {MAX_PAGES:,} pages. Split it.")
            for page in pdf:
                with closing(page):
                    pages.append(_read_page(page.get_textpage()))
                if (character_count := character_count + len(pages[-1])) > MAX_RECORD:
                    raise make_record_size_error(str(path))
    except pypdfium2.PdfiumError:
        raise KgnerError(f"{path} is damaged or has a password. Export it again.") from None
    empty_pages = [number for number, text in enumerate(pages, 1) if not text.strip()]
    if len(empty_pages) == len(pages):
        raise KgnerError(f"{path} has no text layer, so it is probably a scan. {_OCR_ADVICE}")
    if empty_pages:
        message = "%s: pages without a text layer were not read: %d (first: page %d). %s"
        log.warning(message, path, len(empty_pages), empty_pages[0], _OCR_ADVICE)
    text = join_wrapped_lines(join_pages([page.splitlines() for page in pages if page.strip()]))
    return _RADICAL.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)


def _read_page(page: pypdfium2.PdfTextPage) -> str:
    """Return the text of `page`, without the spaces that PDFium infers inside 2型糖尿病."""

    def replace_gap(match: re.Match[str]) -> str:
        index = match.start()
        if not pypdfium2.raw.FPDFText_IsGenerated(page, index):
            return " "
        _, bottom, right, top = page.get_charbox(index - 1, loose=True)
        return " " * (page.get_charbox(index + 1, loose=True)[0] - right > 0.4 * (top - bottom))

    text = page.get_text_bounded()
    return _SCRIPT_GAP.sub(replace_gap, text) if len(text) == page.count_chars() else text


def join_pages(pages: list[list[str]]) -> list[str]:
    """Return the lines of `pages`, with running headers once first, and footers once last."""
    running: dict[int, list[str]] = {0: [], -1: []}
    for edge, lines in running.items():
        while len(pages) > 1 and all(pages):
            if len({_PAGE_NUMBER.sub("", page[edge]).strip() for page in pages}) > 1:
                break
            lines += [page.pop(edge) for page in pages][:1]
    return [*running[0], *(line for page in pages for line in page), *reversed(running[-1])]


def join_wrapped_lines(lines: list[str]) -> str:
    """Join `lines`, omitting the line breaks that the page width forced inside a sentence."""
    widths = [sum(1 if character.isascii() else 2 for character in line) for line in lines]
    min_width = max(WRAPPED_FRACTION * max(widths), MIN_WRAPPED_WIDTH)
    parts = []
    for line, width, following in zip(lines, widths, [*lines[1:], ""], strict=True):
        # A Latin word or a number moves to the next line whole.
        width += len(word[0]) if (word := re.match("[!-~]{1,20}", following)) else 0
        is_wrapped = width >= min_width and line[-1] not in "。！？" and following
        if not is_wrapped or _HEADING.match(following):
            parts.append(line + "\n")
        else:
            parts.append(line + " " * bool(re.fullmatch("[A-Za-z]{2}", line[-1] + following[0])))
    return "".join(parts).rstrip("\n")
