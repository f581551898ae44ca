import copy
import pickle
import random
import re

import pytest

from kgner.clinical import Annotator
from kgner.document import Entity, Term
from kgner.errors import KgnerError

SIGNS = {"+": "present", "-": "absent", "?": "possible", "f": "family", "c": "conditional"}
# An assertion sign, r for a relative's where the assertion is not `family`, and h for historical.
MENTION = re.compile(r"<(.)(r?)(h?)(.+?)>", re.DOTALL)


@pytest.fixture(scope="module")
def annotator():
    return Annotator(assertions=True)


def parse_markup(markup):
    """Return the text of `无<-发热>`, its entities, and each entity's expected fields."""
    entities, expected = [], []
    for match in MENTION.finditer(markup):
        sign, is_relative, is_historical, mention = match.groups()
        start = len(MENTION.sub(r"\4", markup[: match.start()]))
        entities.append(Entity(start, start + len(mention), "x", mention))
        experiencer = "family" if sign == "f" or is_relative else "patient"
        expected.append((mention, SIGNS[sign], experiencer, bool(is_historical)))
    return MENTION.sub(r"\4", markup), entities, expected


def assert_markup(annotator, markup):
    text, entities, expected = parse_markup(markup)
    actual = [(e.text, e.assertion, e.experiencer, e.historical) for e in annotator(text, entities)]
    assert actual == expected


@pytest.mark.parametrize(
    "markup",
    [
        "否认<-h高血压>史",
        "否认有<-h高血压>、<-h糖尿病>等慢性病史。",
        "否认“<-h肝炎>、<-h结核>”等传染病史",
        "否认既往有<-h高血压>",
        "否認<-h高血壓>史，無<-發熱>，但有<+頭痛>",
        "无<-恶心>、<-呕吐>及<-腹泻>，伴<+发热>",
        "无<-恶心><-呕吐>但<+腹痛>明显",
        "无<-发热>。<+咳嗽>",
        "无<-发热>\r\n<+咳嗽>",
        "无<-发热>，<+咳嗽>3天",
        "无<-发热> <+咳嗽>明显",
        "否认 <-高血压> <-糖尿病>",
        "无<-头晕>、眼花、<-耳鸣>，<-胸闷>、心悸等不适，<+纳差>。",
        "无<-咳嗽>，<+恶心><+呕吐>轻",
        "睡眠无异常，<+纳差>。",
        "无<-发热>（体温正常，36.5度）、<-咳嗽>",
        "<+肺癌>（无<-转移>）及<+贫血>",
        "无明显诱因出现<+腹痛>",
        "无明显诱因<+腹痛>3天，不伴<-发热>",
        "<+咳嗽>无明显好转<+胸闷>加重",
        "<+无痛性血尿>、<+尿频>",
        "<+四肢无力>、<+麻木>",
        "<+未分化癌>、<+贫血>",
        "无<-关节痛>",
        "<+恶心>未<-呕吐>，不<-发热>",
        "未予重视后<+腹痛>加重",
        "不规则<+阴道流血>",
        "<+双肺>未闻及<-啰音>",
        "<+胸部CT>未见异常",
        "<+肝><+脾>肋下未触及。",
        "<+压痛>(+)，<-反跳痛>（－）",
        "<+CK>(+)、<-CD20>(-)、<+CEA>(+)",
        "<-HBsAg>、<-HIV>均阴性",
        "<+BE>:-3.2",
        "<-发热>：无 <+咳嗽>：有",
        "<-腹痛>消失，<+反射消失>",
        "不排除<?肺结核>",
        "<?肺结核>不能排除，<+贫血>",
        "已排除<-肺栓塞>，需排除<?心梗>",
        "排除手术禁忌后行<+胃癌根治术>",
        "考虑<?肺炎>，予<+头孢>治疗",
        "考虑<?肺炎>无<-积液>",
        "<+高血压>、<?糖尿病肾病>？<+贫血>",
        "<?肺炎>或<?肺结核>可能性大",
        "<+发热>待查",
        "1.未见<-骨折>2.<+骨质疏松>",
        "考虑<?肺癌>可能，<+肺气肿>。",
        "需与<?结核>鉴别",
        "否认<-h肝炎>史<+h痛风>史3年",
        "无<-心悸>.<-胸闷>.<+头晕>3天.无2.5cm以上<-结节>",
        "<?颈部包块>待查",
        "否认<-肝炎>，<+h高血压>病史5年",
        "如出现<c发热>、<c胸痛>请服用<+布洛芬>",
        "若无<c发热>，<+肺炎>可出院",
        "预防<c感染>、补液、<+奥美拉唑>",
        "例如<+肺炎>",
        "父亲患<f肺癌>，母亲有<f糖尿病>，患者<+头痛>",
        "母亲代诉<+发热>",
        "母亲无<-r糖尿病>",
        "有<f高血压>、<f糖尿病>家族史",
        "否认<-r肿瘤>家族史",
        "<+家族性息肉病>、<+贫血>",
        "家族史：<f高血压>。父亲：<f胃癌>。<f哮喘>：有。\n查体：<+黄疸>",
        "家族史：<f高血压>。\n处理意见：<+胃镜>",
        "既往<+h肺结核>，<+h贫血>，现<+咳嗽>",
        "既往史：<+h阑尾炎>。否认<-h肝炎>。现病史：<+发热>",
        "<+h高血压>病史10年，<+头晕>2天",
        "<+h高血压病史>",
        "10年前发现<+h乙肝>，3天前出现<+黄疸>",
    ],
)
def test_cue_scope(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "<-无咳嗽>、<-咳痰>，<-腹部无压痛>",
        "<-肝区未及叩痛>，<-不伴耳鸣>，<-不咳嗽>",
        "<+无尿>2天，<+左手无力>，<+无痛性颈部肿块>",
        "<-无尿急>，<-无精神异常>，<-无创伤>",
        "<+干咳无痰>，<+头痛无明显缓解>，<+胃溃疡不伴出血>",
        "<+心律不齐>，<+卵圆孔未闭>，<+无功能性垂体瘤>",
        "<-包块消失>，<+左侧腱反射消失>，<-墨菲征阴性>，<+革兰阴性杆菌>",
        "<?右肺可疑结节>，<?肝癌可能>",
        "<+h陈旧性肋骨骨折>",
        "无<-发热><+伴咳嗽>",
        "<-胆管不扩张>，<+肺不张>",
        "<-体重无明显减轻>",
    ],
)
def test_cue_inside_entity_applies_unless_part_of_a_term(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "无<-寒战>，<+二便正常>，<+睡眠可>。",
        "无<-腹胀>、<+小便如常>",
        "无<-乏力>、<-纳差>、<-黑便>",
        "无<-胸闷>，<+体重下降>。",
        "无<-皮疹>，<+双下肢水肿>。",
        "无<-腹水>、<+肠壁>无<-水肿>",
        "未见<+骨><-转移>，未侵及<-浆膜>。",
        "无<+化疗>禁忌，行<+化疗>",
        "无<-气促>，<+间断咳嗽>、<+咳痰>",
    ],
)
def test_normal_findings_and_sites_are_present(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "家族史：外婆患<f哮喘>\n专 科 检 查\n<+甲状腺肿大>",
        "【家族史】<f痛风>。【初步诊断】<+肾结石>",
        "七、家族史\n<f胃癌>、<f肠癌>\n八、辅助检查\n<+贫血>",
        "家族史：\r\n<f癫痫>\r\n\r\n处理：<+补液>",
        "(3)家族史：不详。(4)彩超见<+胆囊息肉>。",
        "家族史：父母健在。T36.5℃，双肺<+湿啰音>。",
        "家族史：否认<-rh遗传病>史。否认<-r结核>。\n小结\n<+头晕>半年。",
        "家族史 <f冠心病>；<f脑梗死> 体格检查 <+紫绀>",
        "家族史：<f肝癌>，患者本人有<+乙肝>。",
        "<+咳嗽> 家族史：无",
        "家族史 无 诊断 <+胃炎>",
        "家族史：不详\n<+肝大>。",
        "家族史：<f哮喘>。<f癫痫>，入院时<+气促>。",
        "鉴别诊断：1.<?哮喘>。2.<?结核>。处理：<+雾化>",
        "个人史及家族史：<+h吸烟>20年，父亲患<fh肺癌>。",
    ],
)
def test_family_history_ends_at_next_section(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "被儿子推倒后<+腰痛>",
        "照顾母亲时突发<+晕厥>",
        "父亲去世后<+失眠>",
        "丈夫发现患者<+抽搐>",
        "妈妈带其就诊，查出<+贫血>",
        "女儿结婚，劳累后<+心悸>",
        "其母诉患儿<+呕吐>",
        "二姨有<f甲亢>，舅舅无<-r甲亢>",
        "父亲和哥哥都有<f痛风>",
        "父健在，母患<f冠心病>",
        "父亲60岁时死于<f心梗>，患者<+胸闷>1周",
        "姐姐体检发现<f乳腺癌>",
        "<f高血压>（外公）、<+贫血>",
        "与患<f肺结核>的父亲同住",
        "家族中无<-r血友病>患者",
        "口服酵母片后<+腹胀>",
    ],
)
def test_experiencer_is_a_relative_only_if_ill(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "<+咳嗽>：有；<-咯血>：无；<?盗汗>：不详",
        "<-胸痛>:否 <+气促>:是 <-晕厥>:否",
        "<-头痛>\t无\n<+头晕>\t有",
        "<-头痛> 无 <+头晕> 有",
        "<-腹泻>：无<+便秘>：有",
        "<-腹痛>无，<+腹胀>有",
        "| <-腹痛> | 无 |\n| <+腹胀> | 有 |",
        "<-腹痛>【无】<+腹胀>【有】<-腹泻>——无",
        "有无<+咳嗽>：有 有无<-咯血>：无",
        "是否有<-h哮喘>病史：否",
        "有<-胸痛>吗？没有。",
        "<-h肝炎>、<-h结核>史：无",
        "<-黄疸>（无）<+水肿>（有）",
        "<+咳嗽>：☑有 □无 <-咯血>：□有 ☑无",
        "<+咳嗽> 无□ 有☑  <-咯血> 无☑ 有□",
        "<-咯血>：有（ ）无（√）",
        "<?咯血>：□有 □无",
        "症状：□<-寒战> ☑<+乏力> □<-盗汗>",
        "<-寒战>□ <+乏力>☑ <-盗汗>□",
        "[x]<+乏力> [ ]<-盗汗>",
        "☑无<-皮疹> ☑<+瘙痒>",
        "●<+乏力>\n●<+盗汗>",
        "伴随症状：无 <-皮疹>、<-瘙痒>",
    ],
)
def test_form_answer_decides_its_question(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "无<-心悸>、\r\n<-胸闷>",
        "无<-心悸>\n、<-胸闷>",
        "否认<-h肝炎> 、 <-h结核> 病史",
        "患者无\n<-心悸>",
        "患者否\n认<-胸痛>",
        "未见明显\n<-积液>",
        "无<-恶心>、<-呕\n吐>、<-腹泻>",
        "不 伴 <-耳 鸣>",
        "患者自起病以来一般情况尚可，无<-头晕>、<-头痛>\n<-胸闷>、<-心悸>等不适。",
        "患者自起病以来一般情况尚可，无<-头晕>、<-头痛>\n<+咳嗽>较前加重。",
        "<+肝脾>未触及\n<+下肢水肿>",
        "否认：\n<-肝炎>、<-结核>",
    ],
)
def test_soft_whitespace_does_not_end_scope(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "无意中发现<+肿块>",
        "无法控制的<+震颤>",
        "在无为县确诊<+肺炎>",
        "不慎跌倒致<+骨折>",
        "不明原因<+消瘦>",
        "不是没有<+头痛>",
        "未婚女性<+闭经>",
        "没有明显原因<+鼻出血>",
        "无<-关节痛>、<-痛经>，无<-痛风>",
    ],
)
def test_words_that_contain_a_cue_do_not_negate(annotator, markup):
    assert_markup(annotator, markup)


@pytest.mark.parametrize(
    "markup",
    [
        "2年前出现<+头痛>，近1周加重。",
        "5年前无明显诱因<+胸闷>。",
        "4年前查出<+糖尿病>，一直服药。",
        "6年前出现<+h黄疸>，治疗后痊愈。",
        "8年前患<+h肺炎>。",
        "<+哮喘>病史3年，再发1天。",
        "<+h哮喘>病史3年，未再发作。",
        "既往史：<+h高血压>10年，现服<+硝苯地平>。<+h阑尾炎>。",
    ],
)
def test_ongoing_complaint_is_not_historical(annotator, markup):
    assert_markup(annotator, markup)


def test_cue_is_quoted_verbatim_and_other_fields_are_kept(annotator):
    text = "否認高血壓，壓痛（－），頭痛"
    entities = [
        Entity(2, 5, "a", "高血壓", 0.5, code="I10"),
        Entity(6, 8, "b"),
        Entity(12, 14, "c"),
    ]
    first, *others = annotator(text, entities)
    assert first == Entity(
        2, 5, "a", "高血壓", 0.5, "absent", "否認", False, "I10", experiencer="patient"
    )
    assert [entity.cue for entity in others] == ["（－）", None]


def test_nested_entities_get_outer_and_inner_cues(annotator):
    spans = [(2, 7), (2, 4), (8, 12), (10, 12)]
    annotated = annotator("未见左肺上叶癌。腹无压痛", [Entity(*span, "x") for span in spans])
    assert [(e.start, e.end, e.assertion) for e in annotated] == [
        (2, 4, "present"),
        (2, 7, "absent"),
        (8, 12, "absent"),
        (10, 12, "absent"),
    ]


def test_annotator_omits_assertions_by_default():
    assert Annotator()("无发热", [Entity(1, 3, "x")]) == [Entity(1, 3, "x", "发热")]


def test_rules_file_adds_and_redefines_cues(tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[absent]\nbefore = ["{冇|唔見}"]\n[scope]\nfalse_cues = ["考虑"]', encoding="gbk"
    )
    assert_markup(Annotator(rules=[rules]), "唔见<-发热>。考虑<+肺炎>。无<-咳嗽>")


def test_heading_cues_in_rules_file_start_and_end_a_scope(tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[family]\nheadings = ["亲缘情况："]\n[scope]\nheadings = ["备注"]\n'
        '[absent]\nheadings = ["阴性症状如下"]',
        encoding="utf-8",
    )
    markup = "亲缘情况：<f哮喘>。<f癫痫>备注<+贫血>。阴性症状如下<-发热>，夜间<-盗汗>。<-咯血>"
    assert_markup(Annotator(rules=[rules]), markup)


@pytest.mark.parametrize(
    ("text", "start", "cue"),
    [
        ("否 认\n肝炎", 4, "否 认"),
        ("肝炎 ： 否", 0, "否"),
        ("肝炎 □有 ☑无", 0, "□有 ☑无"),
        ("家族史：肝炎", 4, "家族史"),
    ],
)
def test_cue_is_reported_for_spaced_text_forms_and_sections(annotator, text, start, cue):
    assert annotator(text, [Entity(start, start + 2, "x")])[0].cue == cue


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_annotator_copy_needs_no_rules_file(tmp_path, clone):
    rules = tmp_path / "rules.toml"
    rules.write_text('[absent]\nbefore = ["冇"]\n[sections]\n"主诉" = ["来意"]', encoding="utf-8")
    terms = [Term("发热", "症状", "R50"), Term("咳嗽")]
    original = Annotator(terms, blocklist=["咳嗽"], rules=[rules])
    rules.unlink()
    [entity] = clone(original)("来意：咳嗽，冇发热")
    assert (entity.code, entity.cue, entity.section) == ("R50", "冇", "主诉")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[absent", "not valid TOML"),
        ("[missing]\nbefore = []", "missing is not one of the tables"),
        ("[absent]\nbehind = []", "not behind"),
        ('[absent]\nbefore = "no"', "must be a list"),
        ('[absent]\nbefore = ["{a|}"]', "can be empty"),
        ('[absent]\nbefore = ["a{b"]', "stray brace"),
        (f'[absent]\nbefore = ["{"{a|b}" * 40}"]', "over 200,000 phrases"),
    ],
)
def test_invalid_rules_file_error_names_file_and_cause(tmp_path, content, message):
    rules = tmp_path / "rules.toml"
    rules.write_text(content, encoding="utf-8")
    with pytest.raises(KgnerError, match=f"rules.toml.*{message}"):
        Annotator(rules=[rules])


def test_random_spans_are_preserved_and_cues_come_from_the_text(annotator):
    pieces = [
        *'无()，。、史如未?热咳𬌗\ud800但：“" \n□☑有不母的可',
        "否认",
        "(-)",
        "家族史：",
        "可能",
    ]
    pieces += ["陈旧", "无尿", "年前", "【主诉】", "1、"]
    generator = random.Random(0)
    for _ in range(3000):
        text = "".join(generator.choices(pieces, k=12))
        spans = {(*sorted(generator.sample(range(len(text) + 1), 2)), "x") for _ in range(4)}
        annotated = annotator(text, [Entity(*span) for span in spans])
        assert [entity.span for entity in annotated] == sorted(spans)
        for entity in annotated:
            assert (entity.cue is None) == (entity.assertion == "present")
            assert (entity.cue or "") in text


def test_scope_covers_a_list_of_20000_items(annotator):
    text = "无" + "发热，" * 20_000
    annotated = annotator(text, [Entity(start, start + 2, "x") for start in range(1, len(text), 3)])
    assert {entity.assertion for entity in annotated} == {"absent"}


def test_treatment_that_depends_on_a_condition_is_conditional():
    annotator = Annotator([Term("胰岛素", "药物"), Term("二甲双胍", "药物")], assertions=True)
    entities = annotator("若血糖仍高则加用胰岛素，继续口服二甲双胍")
    assert [entity.assertion for entity in entities] == ["conditional", "present"]
