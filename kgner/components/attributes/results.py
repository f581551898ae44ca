"""A test's value, unit and abnormal flag."""

import re

from kgner.components.attributes.kinds import EntityKind
from kgner.components.attributes.target import AttributeTarget
from kgner.io.numbers import UNSIGNED_NUMBER

MAX_LIST_LENGTH = 20

_DIGITS = r"(?:\d{1,9}(?:\.\d{1,9})?)"
_VOLUME = r"(?:[dmuμ]?l|mm\^?3|24 ?h|24小时|hpf?|lpf?|min|h|d|g|mmol|升)"
# These units cannot be those of a dose, a size or a duration.
_RESULT_UNIT = (
    r"(?:[×x*]? ?10 ?[\^e*~∧]? ?\d{1,2} ?/ ?[muμ]?l|[×x*]10[\^e]\d{1,2}(?: ?(?:iu|copies)/ml)?"
    r"|ml/min(?:[/·(]{1,2}1\.73 ?m\^?2\)?)?|kg/m\^?2|kg/㎡|mm/h|次/分钟?|次/min|bpm|mmhg"
    r"|[cm]mh2o|kpa"
    r"|(?:[mμunpf]?(?:mol|g|iu|u|eq|osm)|ku|copies|cfu|个|毫摩尔?)? ?/ ?"
    r"(?:mol|[dmuμ]?l|mm\^?3|hpf?|lpf?|升)|℃|°c|摄氏度|毫米汞柱|%|fl|s/co|coi)"
)
_TEST_UNIT = (
    rf"(?:[mμu]?(?:g|l|mol)/{_VOLUME}|kg|公斤|斤|pg|ml|[cm]m|秒|sec|ms|s|分(?!钟)|度|°|g|l)"
)
_QUALITATIVE = (
    r"[弱强]?阳性|阴性|(?:[1-4]|弱|强)\+(?!\d)|\+/?-|±|\+{1,4}(?![\d+a-z\u3400-\u9fff])"
    r"(?:[~-]\+{1,4})?|-(?=[ )。,;、]|$)"
)
_RESULT = (
    rf"(?:(?:(?<=\()\+(?=\d))?(?P<value>{_QUALITATIVE}"
    r"|(?:[<>≤≥]=?|[大小高低]于)? ?(?:(?<=[ :为(=])-)?"
    rf"(?:{_DIGITS}(?:[/:]{_DIGITS})?(?:%?[-~至]{{1,2}}{_DIGITS}(?:/{_DIGITS})?)?(?![.]?\d)"
    rf"|{UNSIGNED_NUMBER}(?=度|次/分|公斤|斤|毫|℃)))"
    rf"(?: ?\(?(?:(?P<unit>{_RESULT_UNIT})|(?P<test_unit>{_TEST_UNIT})"
    rf"(?![a-z/一二三四五六七八九\d]))"
    r")?)"
)
_LINK = (
    r"(?:[ :=\"]|\([a-z][a-z0-9#%+ -]{0,9}\)|\((?:正常|参考)[^()\n]{0,24}\)|[(\[]|为|是|示|提示"
    r"|呈|均|值|测定|检测|检查|定量|定性|计数|总数|数"
    r"|水平|浓度|含量|结果|约|在|于|仅|可(?=达)|达到?|至|最[高低]时?|高达|低至|波动|维持|控制|复查|评分"
    r"|[局小]?灶|继续|波动于|弥漫|部分|,(?=最[高低])|(?:[上回]?升高?|增高|下?降低?|恢复|转)[至到为]"
    r"|(?:由|从|自)[^,。;\n]{1,24}?(?:[升降高低加复][至到为]|→)){0,7}"
)
_FIRST_RESULT = re.compile(f"{_LINK}(?P<respective>分别[为是]?[: ]?)?{_RESULT}")
_NEXT_RESULT = re.compile(f"(?:(?P<separator>[、,和及])|→|-+>) ?{_RESULT}")
_REFERENCE = r"(?: ?[(\[](?:正常|参考|[<>≤≥]|\d[\d.]* ?[-~])[^()\]\n]{0,30}[)\]])?"
_FLAG = re.compile(
    rf"\)?{_REFERENCE} ?,?\(?(?:(?<!,)|(?=[↑↓]))(?:明显|轻度|显著|稍|略|仍|均)?"
    r"(?:(?P<high>↑|(?:偏高|[升增]高)(?![至到为\d不])|(?<=\()[h高]\))"
    r"|↓|(?:偏低|[降减]低)(?![至到为\d不])|(?<=\()[l低]\))"
)
# A number without a unit is a result only before one of these.
_BARE_END = re.compile(
    r"[ ]*(?:[,;。)\]\n↑↓(\"]|、|\.(?!\d)|$|[偏升增降][高低]|左右)| +[^\d天日周月年次个]"
)
_NOT_RESULT = re.compile(r"\)?(?:以[上下内])?(?:时|则|者)|[-/.]\d")
_RANGE = re.compile(r"[\d.]+%?[-~]+[\d.]+")
_YEAR = re.compile(r"(?:19|20)\d\d[-./]\d")
_ITEM_NUMBER = re.compile(r"(?<=[ :(])\d{1,2}[、.)] ?[a-z\u3400-\u9fff]")


def assign_result(text: str, target: AttributeTarget) -> None:
    """Assign the result that follows `target`, or the results of the list that it ends."""
    first = _FIRST_RESULT.match(text, target.end)
    if not first:
        if target.kind is EntityKind.TEST:
            _assign_flag(text, target, target.end)
        return
    results = [first]
    while len(results) <= MAX_LIST_LENGTH and (
        following := _NEXT_RESULT.match(text, results[-1].end())
    ):
        if not following["separator"]:  # 8.6→7.1 is a change, and the result is the later value.
            results[-1] = following
        elif first["respective"] or (following["separator"] == "、" and _has_boundary(following)):
            results.append(following)
        else:
            break
    targets = [target]
    while len(targets) <= len(results) > 1 and (other := targets[0].get_list_predecessor(text)):
        targets.insert(0, other)
    if len(targets) != len(results) or (first["respective"] and len(results) == 1):
        return
    last = results[-1]
    for item, result in zip(targets, results, strict=True):
        if _is_result(text, item, result, is_listed=len(results) > 1):
            item.attributes["value"] = result.span("value")
            # 分别为45、60U/L states the unit once.
            is_shared = not any(map(_get_unit_group, results[:-1]))
            source = last if is_shared else result
            if group := _get_unit_group(source):
                item.attributes["unit"] = source.span(group)
            _assign_flag(text, item, result.end())


def _get_unit_group(result: re.Match[str]) -> str | None:
    return "unit" if result["unit"] else "test_unit" if result["test_unit"] else None


def _has_boundary(result: re.Match[str]) -> bool:
    return bool(_get_unit_group(result) or _BARE_END.match(result.string, result.end()))


def _is_result(text: str, target: AttributeTarget, result: re.Match[str], is_listed: bool) -> bool:
    """Return whether `result` is the target's, and not a dose, a date or a part of a name."""
    start, value = result.start("value"), result["value"]
    if _NOT_RESULT.match(text, result.end()) or _YEAR.match(value):
        return False
    if text[start - 1] in "([" and _RANGE.fullmatch(value):  # A reference range.
        return False
    if value[-1] in "性+-±":
        is_test = target.kind in (EntityKind.TEST, EntityKind.UNKNOWN)
        return is_test or value[-1] == "性" or text.startswith(")", result.end())
    is_attached = start == target.end and value[0].isdecimal()
    if is_attached and text[start - 1] in "0123456789.-":
        return False
    if target.kind not in (EntityKind.TEST, EntityKind.UNKNOWN):
        # 葡萄糖 and 胰岛素 are also tests, but 5% after a drug is its concentration.
        return target.kind is EntityKind.DRUG and "mol/" in (result["unit"] or "")
    if result["unit"]:
        return True
    if result["test_unit"] in ("度", "°") and len(value) == 1:  # A toxicity grade.
        return False
    if result["test_unit"]:  # 白蛋白10g is a dose.
        is_dose = result["test_unit"] in ("g", "ml") and "量" not in text[target.start : start]
        return not is_dose and (target.kind is EntityKind.TEST or result["test_unit"][-1] != "m")
    # CD34 and P53 are names, but ALT45 is a result.
    may_be_prefix = target.kind is not EntityKind.TEST or target.end - target.start < 3
    if may_be_prefix and is_attached and text[start - 1].isascii() and value.isdecimal():
        return False
    return is_listed or (_has_boundary(result) and not _ITEM_NUMBER.match(text, start))


def _assign_flag(text: str, target: AttributeTarget, offset: int) -> None:
    if flag := _FLAG.match(text, offset):
        target.attributes["abnormal_flag"] = "high" if flag["high"] else "low"
