"""A finding's site: the anatomical phrase before it, or at the start of its own name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

from kgner.components.attributes.kinds import EntityKind, load_term_kinds
from kgner.components.attributes.target import AttributeTarget

MAX_PREFIX_LENGTH = 40

_BODY_PARTS = """面 乳 肛 颊 额 颌 腋 肋 椎 龈 睑 肢 髂 骶 宫颈 附件 鼻甲 吻合口 切口 残胃 贲门
幽门 心脏 心包 左房 右房 左室 右室 眼底 巩膜 上叶 下叶 中叶 肠管 肠壁 胃窦 胃体 胃底
胃角 肺门 肝门 尿道 关节 瓣膜 周身 口唇 颅"""
# These extend a body part. A site starts with a body part or one of `_LEADING_MODIFIERS`.
_LEADING_MODIFIERS = "左 右 双 两 上 下 中 全 双侧 两侧 左侧 右侧 远端 近端"
_TRAILING_MODIFIERS = """前 后 侧 内 外 部 段 叶 区 壁 旁 周 底 体 窦 门 端 缘 尖 腔
管 窝 根 角 膜 道 脏 干 支 野 极 曲 间 半 弯
小弯 大弯 基底 周围 上方 下方 间隙 组织 实质 表面 前方 后方 深部"""
# These may stand between a site and its finding.
_GAP = re.compile(
    r"(?:[可未]?[见及]|[可未]?[触扪探]及|发现|出现|提?示|呈|有|无|感|处|的|\)|:"
    r"|[一1两2数多][个枚处]?|[多单]发性?|散在"
    r"|明显|[轻中重]{1,2}度|轻微|剧烈|稍|略|少[许量]|[大中]量|多量|反复|巨大|[微细]?小|大|局部"
    r"|不规则|[不欠]均匀?|广泛|异常"
    r"|[低中高]{1,2}(?:-[低中高])?分化|[低高等]|类?圆形|[囊实恶良慢急骨]性|囊实|[高低]级别|陈旧"
    r"|混合|[偏较]|体积"
    r"|仍|符合|团块|牵拉|宽基|[长带]蒂|原发|质[硬软韧]|相关|浆液|大体|广基|逐渐|开始|增多|弥漫"
    r"|[^,。;、\n 伴及和无]{2}(?:[性状型样]|大小的?)|密度|回声|未|查见|明确"
    r"|持续|间断|软组织|大小|直径|约|s[1-8]|[\d.×x*]+[cm]m)$"
)
# The body part in these words is not a site.
_FALSE_SITES = re.compile(
    "吞咽|淋巴瘤|(?:乳头|绒毛)状|[低中高]分化|神经内分泌|骨质|(?<![状乳列胰腮上胸])腺癌|心率|口齿|皮疹|胃纳|胆固|开口|肌瘤|肉眼|恶心|烧心|不足"
    "|[中向离偏担]心|[指手][标数术征]|[出入伤创瘘]口|[表平层方创切断]面|面[积对]|背景|头孢|结节"
    "|心[理情]"
)
# These share the site of the list that they continue: 右上肢麻木、疼痛.
_LOCAL_SIGN = re.compile(
    "麻木|疼痛|[瘀淤][点斑]|流液|破溃|红肿|肿胀|僵硬|迂曲|钙化|不适感?|痛|增厚|穿孔|无力|水肿|出血点?|充血|糜烂"
)
_LOCATED_AT = re.compile(r"(?:主要)?位于(\w{1,16})")
_GENERIC_TISSUES = {"身体", "肠腺", "组织", "软组织", "骨质", "间质", "实质", "平滑肌"}


class _TokenSet:
    """Words indexed by their last character, for matching backwards."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words: dict[str, list[str]] = defaultdict(list)
        for word in sorted(set(words), key=len, reverse=True):
            self._words[word[-1]].append(word)

    def find_suffix(self, text: str, end: int) -> str:
        """Return the longest word that ends at `end`, or an empty string."""
        for word in self._words.get(text[end - 1], ()) if end else ():
            if text.endswith(word, 0, end):
                return word
        return ""


@cache
def _load_tokens() -> tuple[_TokenSet, frozenset[str], frozenset[str]]:
    """Return all site tokens, the body parts, and the tokens that can start a site."""
    terms = {term for term, kind in load_term_kinds().items() if kind is EntityKind.BODY_PART}
    body_parts = frozenset(terms | set(_BODY_PARTS.split())) - _GENERIC_TISSUES
    leading = body_parts | set(_LEADING_MODIFIERS.split())
    return (
        _TokenSet([*leading, "软组织", "骨质", *_TRAILING_MODIFIERS.split()]),
        body_parts,
        leading,
    )


def assign_site(text: str, target: AttributeTarget) -> None:
    """Assign the site of the finding `target`."""
    if located := _LOCATED_AT.match(text, target.end):
        skipped, length = _find_inner_site(located[1] + " ")
        if length and not skipped:
            target.attributes["site"] = located.start(1), located.start(1) + length
            return
    inner_start, inner_end = _find_inner_site(text[target.start : target.end])
    offset = max(target.start - MAX_PREFIX_LENGTH, 0)
    prefix = text[offset : target.start + (0 if inner_start else inner_end)]
    end = len(prefix)
    start = _find_site_start(prefix, end)
    while start is None and (gap := _match_gap(prefix, end)):
        start = _find_site_start(prefix, end := gap.start())
    if inner_start and (start is None or end < len(prefix)):
        target.attributes["site"] = target.start + inner_start, target.start + inner_end
    elif start is not None:
        target.attributes["site"] = offset + start, offset + end
    elif _LOCAL_SIGN.fullmatch(text, target.start, target.end):
        previous = target.get_list_predecessor(text)
        site = previous and previous.attributes.get("site")
        # A site inside the previous name is shared only by a complication: 前列腺增生伴钙化.
        is_complication = text[target.start - 1 : target.start] in "伴并"
        is_adjacent = previous and previous.end == target.start
        if previous and site and (is_complication or is_adjacent or int(site[1]) <= previous.start):
            target.attributes["site"] = site


def _match_gap(text: str, end: int) -> re.Match[str] | None:
    """Return the word of `_GAP` that ends at `end`. In 胰腺恶性, it is 恶性 and not 腺恶性."""
    if end and text[end - 1] == "性" and (gap := _GAP.search(text, max(end - 2, 0), end)):
        return gap
    return _GAP.search(text, max(end - (16 if text[end - 1 : end] == "m" else 5), 0), end)


@lru_cache(maxsize=65_536)
def _find_inner_site(mention: str) -> tuple[int, int]:
    """Return the offsets of the first, longest site in `mention`, or (0, 0)."""
    mention = _FALSE_SITES.sub(lambda match: " " * len(match[0]), mention[:MAX_PREFIX_LENGTH])
    spans = [
        (start, end)
        for end in range(1, len(mention) + 1)
        if (start := _find_site_start(mention, end)) is not None and end - start < len(mention)
    ]
    return min(spans, key=lambda span: (span[0], -span[1]), default=(0, 0))


def _find_site_start(text: str, end: int) -> int | None:
    """Return the start of the run of site tokens that ends at `end`, if it has a body part."""
    tokens, body_parts, leading = _load_tokens()
    start, seen = None, set()
    while (token := tokens.find_suffix(text, end)) and token not in seen:
        if len(token) == 1 and end > 1 and _FALSE_SITES.fullmatch(text, end - 2, end):
            break
        end -= len(token)
        if token in body_parts:
            # Two names may share a character: 直肠管壁.
            overlap = tokens.find_suffix(text, end + 1) if len(token) > 1 else ""
            start = end = end - (
                len(overlap) - 1 if overlap in body_parts and overlap[0] != "后" else 0
            )
            seen.add(token)
        elif start is not None and token in leading:
            if token == "中" and text[end - 1 : end] in "术疗程其":
                break
            start = end
    if start and text[start - 1] in "及和、":
        earlier = _find_site_start(text, start - 1)
        return start if earlier is None else earlier
    return start
