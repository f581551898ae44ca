"""The dose, frequency and route of a drug, and the amount of smoking or drinking."""

import re

from kgner.components.attributes.kinds import EntityKind
from kgner.components.attributes.target import AttributeTarget
from kgner.components.attributes.times import DURATION
from kgner.io.numbers import UNSIGNED_NUMBER, parse_number

MAX_PREFIX_LENGTH = 10
MAX_PART_COUNT = 8

# Abbreviations are often typed without spaces: 60mgpobidd1.
_LATIN_END = r"(?=[^a-z]|$|q[dnwmo\d]|[bt]id|po|iv|d\d|i[mhp]|st|x\d)"
_AMOUNT = rf"(?:{UNSIGNED_NUMBER}(?:[-~/]{UNSIGNED_NUMBER})?|半)"
_DOSE = (
    rf"{_AMOUNT} ?(?:万?(?:iu|u|单位)|[mμu]?g|mcg|ml|毫克|微克|克|毫升|[片粒支袋丸滴喷包])"
    rf"(?: ?/ ?(?:m\^?2|㎡|kg))?(?!/[dm]?l|/[片粒支袋]){_LATIN_END}"
)
_ROUTE = (
    "口服|静脉(?:滴注|注射|推注|泵入|输注|点滴|输液)|静[滴推注点]|肌肉?注射?|肌内注射|皮下"
    "(?:注射|泵入)|皮下"
    "|雾化吸入|雾化|吸入|舌下含[服化]|含服|外[用涂敷]|鼻饲|纳肛|灌肠|滴眼|泵入|腹腔(?:灌注"
    "|注射)|鞘内注射"
    r"|(?:ivgtt|ivdrip|ivd(?!\d)|ivp|civ|ip|iv|im|ih|sc|p\.?o)" + _LATIN_END
)
_FREQUENCY = (
    r"(?:q\.?d|[btq]\.?i\.?d|q[nwm]|qod|[bt]iw|q\d{1,2}[hdw]|prn)"
    f"{_LATIN_END}"
    rf"|(?:每|一|1)(?:日|天|晚|周|月|{_AMOUNT}(?:小时|天|周))(?:早晚)?各?{_AMOUNT}次"
    rf"|{_AMOUNT} ?次?/(?:日|天|晚|周|d(?![a-z]))|日[一二三四两1-4]次"
    r"|隔日[一1]次|早晚各[一1]次|每[日天晚周]|三餐前"
    rf"|睡前|必要时"
)
_REGIMEN_PART = re.compile(
    # A brand name, and a tablet's strength, which is not the dose.
    r"(?:\([^()\d]{2,8}\)(?= ?\d)|\(?[\d.]+[mμu]?g ?[/*×][\d]*[片粒支袋]\)?"
    r"|缓慢|持续|[钠钙]|[ ,:()\"]|[缓控]释|肠溶|分散|片|胶囊|注射液|针|颗粒|每次|一次|剂量|加量"
    r"|减量|调整|[为至约]|治疗){0,6}"
    rf"(?:(?P<dose>{_DOSE}|\d{{1,2}}\.\d{{1,3}}(?=[ ,)]|q|[bt]id|口服|静))(?P<rate>/(?:日|天"
    rf"|d\b))?(?:/次)?"
    rf"|(?P<frequency>{_FREQUENCY})|(?P<route>{_ROUTE})|[×x*共]?(?P<duration>{DURATION})"
    r"|d\d{1,2}(?:[-~,]d?\d{1,2}(?![\d.a-z次]))*)"
)
# After a comma, a part is the previous drug's only if no other word follows it.
_PART_END = re.compile(r"[ ,。;、()\n\"+]|$|\d|[a-z]|治疗|每|口服|[一两二三]次")
_PREFIX = re.compile(
    rf"(?:(?<![a-z])(?P<route>{_ROUTE})(?:药物?|给予)?|(?<![a-z\d.])(?P<dose>{_DOSE})的)[ \":]?$"
)
_HABIT_PART = re.compile(
    r"(?:[ ,:(]|史|平均|大?约|量|每次|[吸抽]烟?|[饮喝]?(?:[白啤红黄]酒)|饮酒?){0,5}"
    rf"(?:(?P<duration>{DURATION})|(?P<frequency>每[日天周月])"
    rf"|(?P<dose>{_AMOUNT}[余多]?(?:[支根包盒两斤瓶杯克]|ml|g|毫升)(?:/[日天周d])?))"
)


def assign_regimen(text: str, target: AttributeTarget) -> None:
    """Assign the dose, frequency, route and duration that are written around a drug."""
    parts: list[re.Match[str]] = []
    offset = target.end
    while len(parts) < MAX_PART_COUNT and (part := _REGIMEN_PART.match(text, offset)):
        offset = part.end()
        if "," in part[0] and not _PART_END.match(text, offset):
            break
        parts.append(part)
    has_dose = any(part["dose"] and not part["dose"][-1].isdecimal() for part in parts[:1])
    if target.kind is not EntityKind.DRUG and not has_dose:
        return
    if text[target.end - 1 : target.end + 1].isdecimal():  # The entity ends inside a number.
        return
    for part in parts:
        target.copy_groups(part, "frequency", "route", "duration")
        if part["dose"] and "每次" in part[0] and parse_number(part["dose"][:-1]) != 1:
            target.attributes.pop("dose", None)  # In 20mg 每次2片, 20mg is a tablet's strength.
        if part["dose"]:
            end = part.end("rate" if part["rate"] else "dose")
            target.attributes.setdefault("dose", (part.start("dose"), end))
    previous = target.previous
    lower_bound = max(target.start - MAX_PREFIX_LENGTH, 0)
    if prefix := _PREFIX.search(text, lower_bound, target.start):
        # In A 0.5g 口服 B, the route is A's.
        if not (previous and previous.attributes.get("route") == prefix.span("route")):
            target.copy_groups(prefix, "route", "dose")
    elif previous := target.get_list_predecessor(text):
        route = previous.attributes.get("route")
        # A list after 口服 often ends with an injected drug.
        is_injected = text.endswith(("胰岛素", "注射液", "针"), target.start, target.end)
        if route and int(route[0]) < previous.start and not is_injected:
            target.attributes.setdefault("route", route)


def assign_habit(text: str, target: AttributeTarget) -> None:
    """Assign the duration, amount (as `dose`) and frequency of smoking or drinking."""
    offset = target.end
    other_habit = "酒" if "烟" in text[target.start : target.end] else "烟"
    for _ in range(MAX_PART_COUNT):
        if not (part := _HABIT_PART.match(text, offset)) or other_habit in part[0]:
            break
        target.copy_groups(part, "duration", "frequency", "dose")
        offset = part.end()
