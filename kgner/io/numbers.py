"""Parsing numbers that are written in ASCII digits, full-width digits or Chinese numerals."""

import re

CHINESE_DIGITS = dict(zip("零〇一二两三四五六七八九", (0, 0, 1, 2, 2, *range(3, 10)), strict=True))
_POWERS = {"十": 10, "百": 100, "千": 1000}
_NUMERAL = f"[{''.join([*CHINESE_DIGITS, *_POWERS])}]"
UNSIGNED_NUMBER = rf"(?:\d{{1,9}}(?:[.．]\d{{1,9}})?|{_NUMERAL}{{1,8}}(?:点{_NUMERAL}{{1,3}})?)"
NUMBER = re.compile(f"[-－]?{UNSIGNED_NUMBER}")


def parse_number(text: str) -> int | float | None:
    """Return the number that all of `text` spells, or None, as for 150/90, <0.1 and 七八."""
    if not NUMBER.fullmatch(text):
        return None
    text = text.replace("．", ".").replace("－", "-")
    if text[-1].isdecimal():
        return float(text) if "." in text else int(text)
    whole, _, fraction = text.partition("点")
    integer = _parse_chinese_integer(whole)
    if integer is None or not fraction:
        return integer
    digits = "".join(str(CHINESE_DIGITS.get(character, "?")) for character in fraction)
    return float(f"{integer}.{digits}") if digits.isdecimal() else None


def _parse_chinese_integer(text: str) -> int | None:
    total, digit, place_value = 0, 0, 1
    for character in text:
        if character in _POWERS:
            total += (digit or 1) * _POWERS[character]
            digit, place_value = 0, _POWERS[character] // 10  # 一百二 is 120.
        elif digit or character not in CHINESE_DIGITS:
            return None
        elif not (digit := CHINESE_DIGITS[character]):
            place_value = 1
    return total + digit * place_value
