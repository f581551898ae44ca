"""Pseudonyms and date shifts that are a keyed function of the patient."""

import hmac
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from kgner.deidentification.editing import Replacement
from kgner.deidentification.fields import extract_plain_text, find_field_value
from kgner.document import Document, Span
from kgner.errors import KgnerError

MIN_KEY_LENGTH = 16
# Users link the outputs of different runs, so these constants and the HMAC messages are a format.
SHIFT_DAYS = range(31, 335)  # Into the past. Every date changes its month or its year.
_SURNAMES = "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭肖田董袁潘蒋蔡杜叶程"
_GIVEN_CHARACTERS = (
    "伟敏静磊洋勇杰涛明超霞平刚华萍玲彩春洁琳云莲荣瑞佳嘉俊峰东文辉永海宁欣晨宇轩涵博"
)

_DEFAULT_YEAR = 2001  # For a date without a year in a record without one. It is not a leap year.
_DIGITS = str.maketrans("〇○零o一二三四五六七八九", "0000123456789")
_DATE_FORMATS = [
    re.compile(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"),
    re.compile(r"(?P<year>\d{4}|\d\d)[-./年](?P<month>\d\d?)[-./月](?P<day>\d\d?)[日号]?"),
    re.compile(r"(?P<year>\d{4}|\d\d(?=年))[-./年](?P<month>\d\d?)月?"),
    re.compile(r"(?P<month>\d\d?)[-./月](?P<day>\d\d?)[日号]?"),
]


@dataclass(frozen=True)
class SurrogateGenerator:
    """Derives surrogates from `key` and the value of `patient_field`, by HMAC-SHA256.

    `patient_field` names a column or a field in the text, or is `id` for the record's id.
    """

    key: bytes = field(repr=False)
    patient_field: str

    def __post_init__(self) -> None:
        if len(self.key) < MIN_KEY_LENGTH:
            raise KgnerError(
                f"The surrogate key has {len(self.key)} bytes, and needs {MIN_KEY_LENGTH} or more. "
                'Create one with: python -c "import secrets; print(secrets.token_hex())"'
            )

    def find_patient(self, document: Document) -> str | None:
        """Return the normalized value of `patient_field` in `document`, or None."""
        value = document.columns.get(self.patient_field)
        if value is None and self.patient_field == "id":
            value = document.id
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if value in (None, ""):
            value = find_field_value(document.text, self.patient_field)
        # A spreadsheet drops the leading zeros that the same number has in a text.
        patient = _normalize_value(str(value or "")).lstrip("0")
        return (
            patient if re.search(r"\w", patient) and patient not in ("不详", "未知", "无") else None
        )

    def compute_pseudonym(self, patient: str) -> str:
        """Return the code that stands for `patient` in the output's `patient` column."""
        return "P" + self._compute_digest("patient", patient)[:8].hex()

    def generate_replacements(
        self, patient: str, text: str, spans: Sequence[Span]
    ) -> Iterator[Replacement]:
        """Yield a surrogate for each name and each unambiguous date among the `spans` of `text`."""
        number = int.from_bytes(self._compute_digest("shift", patient))
        shift = timedelta(days=-SHIFT_DAYS[number % len(SHIFT_DAYS)])
        year = _DEFAULT_YEAR
        for start, end, kind in spans:
            if kind == "name":
                yield start, end, self._generate_name(patient, _normalize_value(text[start:end]))
            elif kind == "date" and (match := _match_date(text[start:end])):
                if digits := match.groupdict().get("year"):
                    year = int(digits) + (2000 if len(digits) == 2 else 0)
                if shifted := _shift_date(match, year, shift):
                    yield start, end, shifted

    def _generate_name(self, patient: str, name: str) -> str:
        """Return a name whose surname depends only on that of `name`, so 王主任 matches 王明."""
        surname_digest = self._compute_digest("surname", patient, name[:1])
        surname = _SURNAMES[surname_digest[0] % len(_SURNAMES)]
        given_bytes = self._compute_digest("given", patient, name)[: 2 if len(name) > 1 else 0]
        return surname + "".join(_GIVEN_CHARACTERS[x % len(_GIVEN_CHARACTERS)] for x in given_bytes)

    def _compute_digest(self, *parts: str) -> bytes:
        return hmac.digest(self.key, "\0".join(parts).encode(), "sha256")


def _normalize_value(value: str) -> str:
    return "".join(extract_plain_text(value).text.split())


def _match_date(value: str) -> re.Match[str] | None:
    """Match `value` against `_DATE_FORMATS`, with Chinese numerals converted to digits."""
    digits = re.sub(
        r"(\d?)十(\d?)",
        lambda match: (match[1] or "1") + (match[2] or "0"),
        _normalize_value(value).translate(_DIGITS),
    )
    return next(filter(None, (pattern.fullmatch(digits) for pattern in _DATE_FORMATS)), None)


def _shift_date(match: re.Match[str], year: int, shift: timedelta) -> str | None:
    """Return the matched date plus `shift` in the same format, or None if it is invalid."""
    parts = match.groupdict()
    try:
        shifted = date(year, int(parts["month"]), int(parts.get("day", 15))) + shift
    except (ValueError, OverflowError):
        return None
    # The padding must not depend on the original digits, which it would reveal.
    text, width = match.string, 1 if "月" in match.string else 2
    for name in reversed(parts):
        digits = str(getattr(shifted, name)).zfill(width)
        digits = digits[-len(parts[name]) :] if name == "year" else digits
        text = text[: match.start(name)] + digits + text[match.end(name) :]
    return text
