import re

import pytest

from kgner.deidentification.cleaning import Cleaner
from kgner.deidentification.masking import select_doubtful, select_spans
from kgner.document import Document, Entity


def mask_identifiers(document):
    cleaner = Cleaner()
    [(cleaned, _)] = cleaner([document])
    counts = {k.split()[-1]: n for k, n in cleaner.counts.items() if k.startswith("Masked as")}
    return cleaned.text, counts


@pytest.mark.parametrize(
    ("kind", "marked"),
    [
        ("identity", "证号<00000019900307000X>。"),
        ("identity", "护照号码：<E00000000>，"),
        ("phone", "请拨<138 0000 0000>或<（010）00000000>"),
        ("phone", "電話：<００００００００>"),
        ("phone", "邮箱<a.b@example.com>。"),
        ("record", "住院号：<ZY0012>，<12>床，病理（<N201600001>）（<25232.15>）"),
        ("date", "于<2013-04-28日>、<2014.07.16>、<2009年12月>底、<3月5日>行化疗"),
        ("date", "<二〇一九年三月五日>及<05/03/2019>"),
        ("address", "家住<北京市朝阳区示例路88号3单元201室>，务农"),
        ("address", "来自<示例省示例县示例镇示例村3组>的患者"),
        ("address", "在<示例路5号>摔倒"),
        ("name", "姓名：<张三> 性别：男。<張三>诉头痛"),
        ("name", "姓名：<示例·测试提>性别：男"),
        ("name", "姓　名：<张三>　性　别：男"),
        ("name", "姓    名：<仇示例>性    别：男"),
        ("name", "姓名：　　　　　　<张　　三>　　　年龄：5岁。嘱<张三>卧床"),
        ("name", "姓名：____<仇示例>____ 医　师：      <王五>"),
        ("address", "住 址：      <示例新苑>　　职　业：农民"),
        ("record", "住 院 号：     <A123>"),
        ("phone", "电　话：      <00-0000>"),
        ("name", "患者<李四>，男，56岁"),
        ("name", "患者<王小明>因胸痛入院，其妻<赵小红>陪同"),
        ("name", "<周示例>诉头痛，已向<黄甲>交代，由<马测试>主刀"),
        ("name", "嘱<高飞>低盐饮食。夜班护士<白露>巡视病房"),
        ("name", "随访时<司徒文静>说已停药，其兄<艾力·吐尔逊>在场"),
        ("name", "責任護士<鄭淑惠>協助翻身"),
        ("name", "记录者：<钱小二>/<吴丙>"),
        ("name", "姓名：<诸 葛 乙> 男"),
        ("hospital", "曾在<临江市第二人民医院>住院，后转当地医院"),
        ("hospital", "在<晨曦眼科诊所>配镜，到上级医院及于附近诊所复查"),
        ("record", "<9>床上午手术，理疗号<PT-3071>，No.<70113>"),
        ("identity", "身份证号<Z000000(0)>"),
        ("address", "家在<示例区湖光城丁香居3栋801>"),
        ("name", "审核人：<甲乙> 患者签名：本人"),
        ("phone", "拨<139.0000.1111>或<１３９－００００－１１１１>"),
        ("identity", "核对<999999 1985 1203 1234>无误"),
        ("record", "床位：<7> 住院号：<12 34 56>\n1.头痛"),
        ("date", "于<3-5日>手术，<3-25日>拆线，<2020 年 1 月 2 日>出院"),
        ("name", "请<刘示例>主任会诊，<高>医生查房。主治医师：<欧阳测试>"),
    ],
)
def test_only_identifier_is_masked(kind, marked):
    text, counts = mask_identifiers(Document(re.sub("[<>]", "", marked)))
    assert text == re.sub("<(.*?)>", lambda match: "*" * len(match[1]), marked)
    assert counts == {kind: marked.count("<")}


@pytest.mark.parametrize(
    "text",
    [
        "患者高热，黄疸，患者曾于外院就诊，不省人事，患者高龄，女",
        "上级医师查房，主任医师指示，康复医师会诊，值班医生到场",
        "姓　名：　　　　性　别：男　　住　址：　　　　电　话：",
        "3月前入量2000-3000ml，AFP 2000.5ng/ml，HBV 100000IU/ml，位于5-7cm处",
        "白天诉头痛，时有诉胸闷，常诉乏力，向家属交代，胰岛素12-10-10U",
        "HCV RNA 3600000，血小板计数为186000，PLT98000，β-HCG＞200000，AFP 1987.5",
        "卡培他滨第1-14日，连用3-5日，经期4-5日，于2-3日后复查，0.5日二次，1.5日二次",
        "巴宾斯基征阴性，既往桥本甲状腺炎，予黄芪、白术、徐长卿及马来酸依那普利",
        "1-2日/次，T2N0M0，120/80mmHg，2019年肺癌，超市摔倒，消化道3处",
    ],
)
def test_clinical_text_is_unchanged(text):
    assert mask_identifiers(Document(text)) == (text, {})


def test_identifying_columns_and_the_id_are_masked_in_the_text():
    columns = {"患者姓名": "仇示例", "床号": "12", "诊断": "头痛", "联系人": "不详"}
    document = Document("仇示例头痛12天，诱因不详（a77b7）", id="A77B7", columns=columns)
    assert mask_identifiers(document) == (
        "***头痛12天，诱因不详（*****）",
        {"name": 1, "record": 1},
    )


def test_unmasked_kinds_are_kept_and_overlaps_count_once():
    document = Document("2019-03-05电话13800000000止")
    candidates = [Entity(0, 10, "date"), Entity(12, 23, "phone"), Entity(20, 24, "x")]
    assert select_spans(document, candidates, ["date"]) == [(12, 24, "phone")]


def test_score_decides_masking_repetition_and_review():
    document = Document("甲乙丙丁戊己，甲乙丙丁戊己")
    certain, probable, improbable = candidates = [
        Entity(start, start + 2, "name", score=score)
        for start, score in [(0, 0.9), (2, 0.5), (4, 0.06)]
    ]
    assert select_spans(document, candidates) == [certain.span, probable.span, (7, 9, "name")]
    assert select_doubtful(candidates) == [probable, improbable]
    assert select_doubtful([*candidates, Entity(2, 4, "name")]) == [improbable]


@pytest.mark.parametrize(
    "marked",
    [
        "<patient_name>〖赵六〗</patient_name><bedNo>〖7〗</bedNo><name>血常规</name>",
        "<name>〖孙七〗</name><drug><name>黄芪</name></drug><test><name>白细胞</name></test>",
        "<住院号>〖A12〗</住院号><姓名><![CDATA[〖孙七〗]]></姓名>",
        '<visit patientName="〖Li Si〗" dept="内科"/><item name="床号" value="〖3〗"/>',
        '{"patientName": "〖赵六〗", "bed": 〖3〗, "diagnosis": "头痛"}',
        "<tr><td>姓名</td><td>〖赵六〗</td><td>床号</td><td>&nbsp;〖3〗</td></tr>",
        "<p><b>姓名</b>：<span>〖赵</span><span>六〗</span></p><p>PLT<100，WBC>10</p>",
        "姓名\t姓名\t〖赵六〗\t〖赵六〗\t性别\t男\t床号\t床号\t〖8\t8〗",
        "| 姓名 | | 〖赵六〗 | 住院号 | | 〖A12〗 |",
    ],
)
def test_fields_in_markup_and_merged_cells_are_masked(marked):
    expected = re.sub("〖(.*?)〗", lambda match: "*" * len(match[1]), marked)
    assert mask_identifiers(Document(re.sub("[〖〗]", "", marked)))[0] == expected


@pytest.mark.parametrize("value", ["13900001234", "99999919851203123X", "2021年11月23日"])
def test_number_is_masked_with_line_wrap_at_any_offset(value):
    texts = [f"另记{value[:offset]}\n{value[offset:]}备查" for offset in range(1, len(value))]
    masked = {document.text for document, _ in Cleaner()(map(Document, texts))}
    assert masked == {f"另记{'*' * (len(value) + 1)}备查"}


@pytest.mark.parametrize("header", ["姓 名", "姓　　名", "患者\n姓名", "Patient ID"])
def test_padded_header_is_recognised(header):
    assert mask_identifiers(Document("仇示例头痛", columns={header: "仇示例"}))[0] == "***头痛"
