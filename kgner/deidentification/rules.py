"""Regular expressions that find personal identifiers in plain, normalized text."""

import re
from collections.abc import Iterable, Iterator

from kgner.deidentification.fields import FIELD_NAMES, FIELD_SEPARATOR, HAN
from kgner.document import Span

_NO_UNIT = (
    r"(?! ?(?:[mkuμnp]?g|[mdμu]?l|[cm]m|[mk]?i?u|[mμunp]mol|c?gy|kcal|cop|cfu|mmhg)(?![a-np-z])"
    r"|%|/[a-zμ]|单位|国际单位|拷贝|毫[克升]|个|元|万|[×x*] ?10)"
)

# Digits after a space or a line wrap continue a number, unless they start another value.
_CONTINUATION = r"(?:[ \n]\d{1,8}(?![\da-z.、/:)%年月日岁天周次床病区楼-])){0,12}"
_NUMBER = r"[a-z+]{0,5}[- ]?\d[\da-z]{0,24}(?:[-/._][\da-z]{1,12}){0,3}" + _CONTINUATION
_SPACED_DIGITS = r"\+?\(?\d(?:(?! \d{1,3}[岁天周月次年]| \d{4}[./年])[-(). ]{0,2}\d){5,19}"
_GAP = "[-. ·]{0,3}"

_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:1[0-2]|0?[1-9])"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_NUMERAL = "[一二三四五六七八九十]"

# Ambiguous surnames also start common clinical words (高热, 黄疸, 曾于), and need more context.
_PLAIN_SURNAMES = (
    "王李张刘陈杨赵吴徐孙胡朱郭何林罗郑梁谢宋唐许邓冯韩曹彭肖萧田董潘袁蔡蒋杜叶程魏苏吕丁卢姚沈钟姜崔"
    "谭陆范汪廖韦贾夏傅邹熊孟秦邱侯江尹薛闫阎雷龙黎陶贺郝顾龚邵钱戴莫孔汤康赖洪武乔庞樊殷翟颜倪聂章鲁"
    "岳葛齐伍俞邢柳骆耿梅詹祝涂舒纪欧柯阮凌裴霍翁苗靳甘蒲卓穆姬芦费卜岑瞿佟臧闵邬卞栾隋刁寇桑甄虞巩佘"
)
_AMBIGUOUS_SURNAMES = (
    "仇冼朴缪褚卫蓝路游尤滕鲍符柴饶古简车项戚屈娄窦晏廉邝麦米席匡荣郁储迟楚丛"
    "高黄曾于余周白方石金毛任马段史万严常温易文安向牛施"
    "付尚左关包单成时华房冷连宁焦管毕童谷兰覃辛盛曲季"
)
_DOUBLE_SURNAMES = "欧阳|司马|上官|诸葛|东方|皇甫|尉迟|公孙|慕容|司徒|令狐|夏侯|长孙|宇文"
_NO_WORD = (
    "(?<![紧扩舒过病疗健如])"
    "(?!康复|程度|陈[旧述]|许多|何[时种]|苏醒|舒[张适]|孔径|涂[片药]|甘[油露]|费[力用]"
    "|巩[膜固]|高[龄热烧年]|黄[疸染]|曾[经有]|周[身围岁]|白[天班带]|余下|方[可才便]"
    "|常[规年有]|严重|任何|时[有常而])"
)
_PLAIN_SURNAME = f"{_NO_WORD}(?:{_DOUBLE_SURNAMES}|[{_PLAIN_SURNAMES}])"
_SURNAME = f"{_NO_WORD}(?:{_DOUBLE_SURNAMES}|[{_PLAIN_SURNAMES}{_AMBIGUOUS_SURNAMES}])"
_GIVEN = rf"(?:(?![的了在于因及与和等者院科诊病症术痛疗医护主教])(?:{HAN}|\*))"
_TITLES = (
    "医生|医师|大夫|副?主任|主治|住院医|副?教授|护士|护师|药师|技师|院长|先生|女士|小姐|同志|老师"
)
_PEOPLE = (
    "患者|病人|患儿|产妇|孕妇|家属|联系人|监护人|陈述者|供史者|父亲|母亲|丈夫|妻子|配偶|儿子|女儿"
    "|爱人|其[父母妻夫子女兄弟姐妹]"
)
_SIGNERS = "签名|签字|术者|助手|一助|二助|麻醉师|(?:记录|报告|审核|检验|检查|送检|操作)[者人]"
_ACTIONS = (
    "交代|交待|沟通|谈话|说明|主刀|执刀|提供|陪[同伴护]|签[字署名]|代[诉述签]|会诊|查房|送[来入至]"
)
_NEXT_FIELD = (
    "姓名|性别|年龄|民族|科室|科别|床[号位]|住院|门诊|病案|电话|关系|出生|职业|婚姻|身份证"
    "|[男女]性?(?!\\w)"
)

_PLACE = rf"(?:(?![于在到至往住自的院诊者因后经被转入从来及系回去个我据各为])(?:{HAN}))"
_STREET = r"(?:[路街巷弄]|大道|胡同)"
_HOUSE = r"(?:[\da-z一二三四五六七八九十-]{1,6}(?:号楼|号院|单元|[号栋幢座楼层室组弄社队])){1,5}"
_LOCALITY = rf"(?:{_PLACE}{{1,6}}?(?:街道|小区|社区|花园|公寓|大厦|[省市县区旗镇乡村]|{_STREET}))"
_ADDRESS_TAIL = rf"{_LOCALITY}{{0,6}}(?:{_HOUSE}(?:\d{{3,4}}(?!\d))?)?"
_GENERIC_HOSPITAL = (
    "当地|[外本]地|[上下]级|附近|就近|社区|专科|基层|私[立人]|[多一两几]家|[某该本外]|[二三][甲级]|正规"
    "|综合|其[他它]|定点|乡镇|地方|相关|有条件|[省市县区]级?(?:人民)?医院|(?:肿瘤|儿童|中医?|人民)医院"
)

# Each pattern masks its one group. Overlapping matches are counted under the first kind.
_RULES = {
    "identity": [
        rf"(?<!\d)((?:\d{_GAP}){{6}}(?:1 ?9|2 ?0)(?: ?\d){{2}}{_GAP}[01] ?\d{_GAP}[0-3]"
        rf"(?:{_GAP}\d){{4}} ?[\dx])(?!\d)",
        rf"(?:身份证|证件|护照|通行证|军官证|医保卡?|社保卡?|银行卡)(?:号码?|编号)?{FIELD_SEPARATOR}"
        rf"((?:{_SPACED_DIGITS}x?|{_NUMBER})(?:\([\da]\))?)",
    ],
    "phone": [
        rf"(?<!\d)(?<!\d\.)((?:\+?86[ -]?)?1(?:[3-9]\d{_GAP}(?:\d{{4}}|\*{{4}}){_GAP}\d{{4}}"
        r"|[3-9]\d\d[ -]\d{3}[ -]\d{4}|[3-9]\d[ -]\d{3}[ -]\d{5}"
        r"| [3-9](?: \d){9}))(?!\d)",
        r"(?<![\d.])((?:\(0\d{2,3}\) ?|0\d{2,3}[ .-])\d{3,4}[ .-]?\d{4}"
        r"(?:[-转]\d{1,5})?)(?!\d)",
        rf"(?:电话|手机|座机|传真|联系方式|tel|phone)(?:号码?)?{FIELD_SEPARATOR}({_SPACED_DIGITS})",
        r"(?<![\d.])(0\d{2,3}[ .-]\d{4}[ .-]\d{3})(?![\d.])",
        r"(?:分机|内线|短号)号?[ :]{0,2}(\d{3,6})",
        r"(?:微信|qq)号?[ :]{0,3}([a-z\d][a-z\d_-]{4,30})",
        r"(?<![a-z\d._+-])([a-z\d._+-]{1,64}@[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63}){1,4})",
    ],
    "date": [
        rf"(?<!\d)({_YEAR} ?[-./年] ?{_MONTH} ?[-./月] ?{_DAY}(?: ?[日号]|(?!\d)|(?=\d\d:)))",
        rf"(?<!\d)((?:{_YEAR} ?[-./年]|\d\d年) ?{_MONTH} ?月(?: ?{_DAY} ?[日号])?)",
        rf"(?<![\d.])({_YEAR}[-./]{_MONTH})(?!\d){_NO_UNIT}",
        rf"(?<![\d.])({_DAY}[-./]{_DAY}[-./]{_YEAR}|{_YEAR}[01]\d[0-3]\d)(?!\d){_NO_UNIT}",
        rf"(?<![\d.])({_MONTH} ?月 ?{_DAY}(?:[-~至、]{_DAY})? ?[日号])",
        rf"(?<![\d.])({_MONTH}[-./]{_DAY}日)(?![/一1]|[二两三2-4]次)",
        r"(?<![\d./:-])((?:0[1-9]|1[0-2])[-/][0-3]\d)(?= [0-2]?\d:[0-5]\d)",
        rf"(?<![\d./:-])(0[1-9][-/][0-3]\d)(?![-./:]?\d){_NO_UNIT}",
        rf"(?<![\d./-])([0-2]\d[-./](?:0[1-9]|1[0-2])[-./][0-3]\d)(?![-./]?\d){_NO_UNIT}",
        rf"[于自]({_MONTH}[-./]{_DAY})(?=[行在予入出至起转因]|复查|开始|我院)",
        rf"([一二][〇○零o0一二三四五六七八九]{{3}}年{_NUMERAL}{{1,2}}月(?:{_NUMERAL}{{1,3}}[日号])?)",
        rf"({_NUMERAL}{{1,2}}月初?{_NUMERAL}{{1,3}}[日号])",
    ],
    "record": [
        r"(?:(?:住院|入院|门诊|急诊|病案|病历|病例|档案|病理|病检|登记|检查|检验|影像|放射|超声"
        r"|标本|样本|条码|就诊|流水|申请|处方|蜡块|内镜|ct|mri?|x线|片|单|卡|床|床位|编|工)号码?"
        r"|床位(?=[ :]+\+?\d+(?! ?[人张]))|"
        rf"(?<![a-z])(?:id|mrn)(?![a-z])号?){FIELD_SEPARATOR}({_NUMBER})",
        r"(?<![\d.])(\d{1,3}) ?号?床(?![旁边头位])",
        rf"(?:病理|病检|病历|病案|片|标本|蜡块|报告)[ :(]{{0,2}}([a-z]{{0,3}}\d{{5}})"
        rf"(?![\d.]){_NO_UNIT}",
        rf"(?:(?<![型信])号|(?<![a-z])no\.)[ :]{{0,2}}([a-z]{{1,4}}-?\d{{4,}}|\d{{5,}}){_NO_UNIT}",
        # Specimens are numbered by year: 4976.2013, (25232.15), 2014-N3491.
        rf"(?<![\d.])(\d{{3,6}}\.{_YEAR}|{_YEAR}[- ][a-z]?\d{{5,7}}|{_YEAR}-[a-z]\d{{4}})"
        rf"(?!\d){_NO_UNIT}",
        r"\((\d{4,6}\.\d\d)\)",
        rf"(?<![\d.a-z])([a-z]{{0,4}}(?:\d{{2,4}}-)?\d{{6,}}x?|[a-z]{{1,3}}\d{{2,4}}-\d{{4,5}})"
        rf"(?!\d|\.\d{{1,2}}(?![\d.])){_NO_UNIT}",
    ],
    "address": [
        rf"(?:住址|地址|籍贯|常住地|出生地|户[籍口](?:所在)?地?|居住地|工作单位){FIELD_SEPARATOR}(?!不详|同上|{FIELD_NAMES})"
        rf"([^,。;\n :<>\"]{{2,50}}?)"
        rf"(?=[,。;\n <\"]|联系|{_NEXT_FIELD}|$)",
        rf"(?:家住|现住(?!院)|现居住?|居住[于在]|出生[于在])(?![\d当本原])"
        rf"({_PLACE}{{2}}[^,。;\n ]{{0,40}})",
        rf"({_PLACE}{{2,3}}(?:(?<![不节反])省(?!略)|(?<![超上城本都集该全夜])市(?![场售])"
        rf"|(?<![本该])县|自治[区州]){_ADDRESS_TAIL})",
        rf"({_PLACE}{{2,4}}(?:[镇乡]{_PLACE}{{1,4}}村|区{_PLACE}{{1,5}}(?:街道|[镇街](?![痛静咳]))"
        rf"|(?:{_STREET}|小区|公寓|大厦|广场|[园苑村里庄城])(?={_HOUSE})){_ADDRESS_TAIL})",
        rf"({_PLACE}{{2,4}}区{_PLACE}{{2,12}}(?=\d+(?:[栋幢弄]|号[楼院]|单元)){_ADDRESS_TAIL})",
    ],
    "hospital": [
        rf"(?<=[在于到至往请转入])(?!{_GENERIC_HOSPITAL})"
        rf"({_PLACE}{{2,12}}(?:医院|卫生院|诊所|卫生服务中心))",
    ],
    "name": [
        rf"(?:姓名|名叫|名字){FIELD_SEPARATOR}(?!{_NEXT_FIELD})"
        rf"((?:{HAN}|·){{2,15}}?"
        rf"|{HAN}(?: (?![男女]){HAN}(?!{HAN})){{2,3}}|{HAN} (?![男女]){HAN}{{1,2}})"
        rf"(?={_NEXT_FIELD}|(?!·|{HAN}))",
        r"(?:姓名|name) ?:[ _]?([a-z]{2,20}(?: [a-z]{2,20}(?![a-z:])){0,2})",
        rf"(?:{_PEOPLE}|{_SIGNERS}|{_TITLES}) ?:[ _]?({_SURNAME}{_GIVEN}{{1,2}}?)"
        rf"(?={_NEXT_FIELD}|{_TITLES}|(?!{HAN}))",
        rf"(?:{_PEOPLE}|(?<!{HAN})) ?({_SURNAME}{_GIVEN}{{1,2}}?)[ ,(、]{{0,2}}"
        r"(?=[男女]性?(?:[ ,)、。]|\d)|(?<=[ ,(、])\d{1,3}岁[ ,)。])",
        rf"(?:{_PEOPLE}|{_SIGNERS}|{_TITLES})[ ,]?({_PLAIN_SURNAME}{_GIVEN}{{1,2}}?)"
        r"(?=[ ,。;、()]|$|[因于系在诉]|主诉|自[诉述]"
        r"|今|入院|出院|陪|代[诉述]|签|送|同意|表示|查房)",
        rf"({_PLAIN_SURNAME}{_GIVEN}{{0,2}}?)(?:{_TITLES})",
        rf"(?:[请经由与,。; ]|^)({_SURNAME}{_GIVEN}{{0,2}}?)(?:{_TITLES})",
        rf"(?:{_PEOPLE}|[向由与请同经]|告知|通知|联系)({_SURNAME}{_GIVEN}{{1,2}}?)(?={_ACTIONS})",
        rf"(?:^|[,。; \n]|今[日晨天]|昨[日夜天])({_SURNAME}{_GIVEN}{{1,2}}?)(?<![无未不自主否时])"
        rf"(?=[自主]?诉|自述|{_TITLES})",
        r"(?:签名|签字|(?:记录|报告|审核|经办)[者人]):[ _]?"
        rf"(?!{_NEXT_FIELD}|{_PEOPLE}|本人|不详|同上)({_GIVEN}{{2,3}})(?!{HAN}|:)",
        rf"({_SURNAME}某{{1,2}})(?![医家院种些一个])",
    ],
}
_PATTERNS = {kind: [re.compile(rule) for rule in rules] for kind, rules in _RULES.items()}


_WRAPPED_KINDS = ("identity", "phone", "date")
_WRAP_CONTEXT = 30  # Characters on each side of a line wrap that a wrapped number may have.
# A line break inside a number or a date, and not before the number of a list item.
_LINE_WRAP = re.compile(r"(?<=[\d年月./-]) ?\n(?!\d{1,2}[.、)]\D)(?=[\dx年月日./-])")

_CONTEXT_LENGTH = 20
_TEST_RESULT = re.compile(r"[a-z]{0,4}([1-9]\d{5,8}|\d{4}\.\d\d?)")
_TEST_NAME = re.compile(
    r"(?:[<>≤≥=×]|(?<![a-z])(?:[dr]na|plt|[wr]bc|hcg|afp|cea|psa|(?:pro)?bnp|ck|ldh|al[tp]|ast|amy"
    r"|ig[aegm]|hb[sec]a[gb]|ca ?-?\d{2,3}(?:-\d)?|fer|tg|e2|ebv|cmv|h[bci]v)|血小板|细胞|载量|定量"
    r"|计数|滴度|蛋白|二聚体|抗[原体]|拷贝数?|菌落数?|[剂总]量|费用|[酶素肽])"
    r"\)?(?:[ :(为约达至是值]|结果|最高|[升降高大小][至于]?){0,4}$"
)
_DAY_RANGE = re.compile(r"([1-9]\d?)-([1-9]\d?)日")
_MAX_RANGE_WIDTH = 7  # 7-14日 is a duration by default, and 3-25日 a date.
_SCHEDULE_PREFIX = re.compile(r"(?:[第每隔共约d]|疗程|经期|周期|持续|连[用服续]|间隔)[ :为]?$")


def has_name_form(text: str) -> bool:
    """Return whether the normalized `text` is a surname followed by a given name."""
    return bool(re.fullmatch(rf"{_SURNAME}{_GIVEN}{{1,2}}", text))


def find_rule_matches(text: str) -> Iterator[Span]:
    """Yield (start, end, kind) for each identifier in the plain `text`. Spans may overlap."""
    yield from _match_patterns(text, _PATTERNS)
    for wrap in _LINE_WRAP.finditer(text):
        offset = max(wrap.start() - _WRAP_CONTEXT, 0)
        unwrapped = text[offset : wrap.start()] + text[wrap.end() : wrap.end() + _WRAP_CONTEXT]
        for start, end, kind in _match_patterns(unwrapped, _WRAPPED_KINDS):
            if offset + start < wrap.start() < offset + end:
                yield offset + start, offset + end + len(wrap[0]), kind


def _match_patterns(text: str, kinds: Iterable[str]) -> Iterator[Span]:
    for kind in kinds:
        for pattern in _PATTERNS[kind]:
            for match in pattern.finditer(text):
                if not _is_clinical_value(text, *match.span(1)):
                    yield *match.span(1), kind


def _is_clinical_value(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is the result of a test, or a range of days."""
    context_start = max(start - _CONTEXT_LENGTH, 0)
    if result := _TEST_RESULT.fullmatch(text, start, end):
        return bool(_TEST_NAME.search(text, context_start, result.start(1)))
    if days := _DAY_RANGE.fullmatch(text, start, end):
        if _SCHEDULE_PREFIX.search(text, context_start, start) or text.startswith(
            ("后", "内"), end
        ):
            return True
        has_preposition = text.endswith(("于", "自", "至", "从"), 0, start)
        return 0 < int(days[2]) - int(days[1]) <= _MAX_RANGE_WIDTH and not has_preposition
    return False
