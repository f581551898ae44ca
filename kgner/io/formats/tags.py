"""Tag columns: a token a line with its BIO, BMES or BIOES tag, and a blank line between texts."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import dropwhile, islice, takewhile
from operator import not_
from pathlib import Path

from kgner.document import Document, Entity, Span
from kgner.errors import KgnerError
from kgner.files import write_file_atomically
from kgner.io.diagnostics import Diagnostics, quote_value
from kgner.io.format import Format
from kgner.io.formats.tag_layout import TagFileLayout, detect_layout, is_blank, is_comment
from kgner.io.textfile import read_lines

MAX_TOKENS = 2_000_000
MAX_UNDIVIDED_TOKENS = 500  # In a file with no separator between texts.
_SENTENCE_ENDS = frozenset("。！？!?\n")
_TRAILING_PUNCTUATION = _SENTENCE_ENDS | frozenset("”’」』）)】")
_SAMPLE_LINES = 5_000
_LINE_CACHE_SIZE = 65_536  # Most lines repeat an earlier character and tag.
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}
_UNESCAPES |= dict.fromkeys(("[space]", "<space>", "[unused1]", ""), " ")
_CODE_POINT = re.compile(r"\\u[0-9a-f]{4}")
_LATIN_WORD = re.compile("[A-Za-z]{2,}")

# A token's source location, text, tag prefix (one of BIMESO) and label.
TaggedToken = tuple[str, str, str, str]


def _read_documents(
    path: Path, diagnostics: Diagnostics, encoding: str | None = None, strict: bool = False
) -> list[Document]:
    layout = detect_layout([line for _, line in islice(read_lines(path, encoding), _SAMPLE_LINES)])
    if layout is None:
        raise KgnerError(
            f"{path} has no column of tags. Each line needs a token and a tag such as B-身体 or O."
        )
    texts: Iterable[list[TaggedToken]] = _read_sequences(path, layout, diagnostics, encoding)
    end_prefixes = None
    if strict:
        texts = list(texts)
        end_prefixes = get_valid_end_prefixes(prefix for rows in texts for _, _, prefix, _ in rows)
    return [_build_document(rows, diagnostics, end_prefixes) for rows in texts]


def _read_sequences(
    path: Path, layout: TagFileLayout, diagnostics: Diagnostics, encoding: str | None
) -> Iterator[list[TaggedToken]]:
    """Yield the tokens of each text. A file that is one long text yields its sentences."""
    rows: list[TaggedToken] = []
    group, started, after_sentence = "", False, False
    name, parse = str(path), lru_cache(_LINE_CACHE_SIZE)(layout.parse_line)
    all_rows = dropwhile(not_, (parse(line) for _, line in read_lines(path, encoding)))
    token_count = sum(1 for _ in takewhile(bool, all_rows))
    by_sentence = token_count > MAX_UNDIVIDED_TOKENS and not (layout.grouped or any(all_rows))
    for number, line in read_lines(path, encoding):
        source_location, row = f"{name}, line {number}", parse(line)
        if not (row or is_blank(line) or is_comment(line)):
            if started or layout.has_token(line):
                raise KgnerError(
                    f"{source_location} has no tag like those of the other lines. "
                    "Give it a token and a tag such as B-身体 or O."
                )
            diagnostics.add("Title and header lines left out", source_location)
        if rows and (row is None or row.group not in ("", group)):
            yield rows
            rows = []
        if row is None:
            continue
        token = _unescape_token(row.token)
        if by_sentence:
            if after_sentence and token not in _TRAILING_PUNCTUATION and row.prefix not in "IME":
                kind = "Sentence ends at which a file with no blank lines was divided into records"
                diagnostics.add(kind, source_location)
                yield rows
                rows = []
            after_sentence = token in (_TRAILING_PUNCTUATION if after_sentence else _SENTENCE_ENDS)
        if len(rows) >= MAX_TOKENS:
            raise KgnerError(
                f"{rows[0][0]} starts a text over the limit of {MAX_TOKENS:,} tokens. "
                "Put a blank line between texts."
            )
        group, started = row.group or group, True
        rows.append((source_location, token, row.prefix, row.label))
    if rows:
        yield rows


def _unescape_token(token: str) -> str:
    if len(token) == 1:
        return token
    if _CODE_POINT.fullmatch(token):
        return chr(int(token[2:], 16))
    return _UNESCAPES.get(token.lower(), token)


def _build_document(
    rows: list[TaggedToken], diagnostics: Diagnostics, end_prefixes: str | None
) -> Document:
    text, spans = join_tokens(rows, diagnostics, end_prefixes)
    entities = [Entity(start, end, label, text[start:end]) for start, end, label in spans]
    return Document(text, entities, source_location=rows[0][0])


def get_valid_end_prefixes(prefixes: Iterable[str]) -> str:
    """Return the prefixes that may end an entity in the tag scheme that uses `prefixes`."""
    return "BIS" if {"M", "E"}.isdisjoint(prefixes) else "ES"


def join_tokens(
    rows: list[TaggedToken], diagnostics: Diagnostics, end_prefixes: str | None
) -> tuple[str, list[Span]]:
    """Return the text and spans of `rows`. Only two Latin words are separated by a space.

    Ill-formed tag sequences are kept, unless `end_prefixes` is given.
    """
    segments: list[str] = []
    spans: list[Span] = []
    boundaries: list[tuple[str, str, str]] = []  # Each span's location, first and last prefix.
    length, is_open = 0, False
    for source_location, token, prefix, label in rows:
        if segments and _LATIN_WORD.fullmatch(token) and _LATIN_WORD.fullmatch(segments[-1]):
            segments.append(" ")
            length += 1
        segments.append(token)
        start, length = length, length + len(token)
        # Some files give the label on the first tag only.
        if prefix in "IME" and is_open and label in ("", spans[-1][2]):
            spans[-1] = (spans[-1][0], length, spans[-1][2])
            boundaries[-1] = (*boundaries[-1][:2], prefix)
        elif prefix != "O":
            spans.append((start, length, label or "entity"))
            boundaries.append((source_location, prefix, prefix))
        is_open = prefix in "BIM"
    valid_spans = []
    for span, (source_location, first, last) in zip(spans, boundaries, strict=True):
        if end_prefixes and (first not in "BS" or last not in end_prefixes):
            diagnostics.add(
                "Runs of tags with no B or no E, which are not entities", source_location
            )
            continue
        if first not in "BS":
            diagnostics.add("Entities that start with no B tag, kept", source_location)
        valid_spans.append(span)
    return "".join(segments), valid_spans


def _matches_lines(lines: list[str]) -> bool:
    """Return whether `lines` are tagged. Unlabelled tags need single-character tokens."""
    lines = lines[:_SAMPLE_LINES]
    if not (layout := detect_layout(lines)):
        return False
    rows = list(filter(None, map(layout.parse_line, lines)))
    characters = sum(len(_unescape_token(row.token)) == 1 for row in rows)
    return any(row.label for row in rows) or 2 * characters >= len(rows)


def _write_documents(
    prefixes: str, documents: Iterable[Document], path: Path, diagnostics: Diagnostics
) -> None:
    """Write tags with `prefixes` for an entity's first, inner, last and only character."""
    with (
        write_file_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        for document in documents:
            if not document.text:
                diagnostics.add(
                    "Empty texts left out, as tag columns cannot hold them",
                    document.source_location,
                )
                continue
            tagged = zip(document.text, _encode_tags(document, prefixes, diagnostics), strict=True)
            file.writelines(f"{_escape_character(character)}\t{tag}\n" for character, tag in tagged)
            file.write("\n")


def _encode_tags(document: Document, prefixes: str, diagnostics: Diagnostics) -> list[str]:
    """Return one tag per character. Of overlapping entities, the longest is kept."""
    first, inner, last, only = tuple(prefixes)
    tags = ["O"] * len(document.text)
    for entity in sorted(document.entities, key=lambda entity: entity.start - entity.end):
        if any(tag != "O" for tag in tags[entity.start : entity.end]):
            kind = "Nested and overlapping entities left out, as tag columns cannot hold them"
            diagnostics.add(kind, document.source_location, f"at {entity.start}-{entity.end}")
            continue
        label = " ".join(entity.label.split()) or "_"
        if label != entity.label:
            diagnostics.add(
                "Labels respelled with plain spaces",
                document.source_location,
                quote_value(entity.label),
            )
        size = entity.end - entity.start
        letters = only if size == 1 else first + inner * (size - 2) + last
        tags[entity.start : entity.end] = [f"{letter}-{label}" for letter in letters]
    return tags


def _escape_character(character: str) -> str:
    """Return an escape sequence if `character` is not printable."""
    if character.isprintable() or ord(character) > 0xFFFF:
        return character
    return _ESCAPES.get(character, f"\\u{ord(character):04x}")


def _make_format(name: str, prefixes: str, *suffixes: str) -> Format:
    return Format(
        name,
        _read_documents,
        matches_lines=_matches_lines,
        read_strictly=partial(_read_documents, strict=True),
        write=partial(_write_documents, prefixes),
        suffixes=suffixes,
    )


BIO = _make_format("bio", "BIIB", ".bio", ".iob", ".conll")
BMES = _make_format("bmes", "BMES", ".bmes")
BIOES = _make_format("bioes", "BIES", ".bioes")
