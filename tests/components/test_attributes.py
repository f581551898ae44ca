import random
import re

import openpyxl
import pytest

import kgner
from kgner.components.attributes import AttributeComponent
from kgner.document import Document, Entity
from kgner.io.numbers import parse_number

# [mention|name=value|...] marks an entity with all its expected attributes.
MARKUP = re.compile(r"\[([^|\]]+)([^\]]*)\]")
CASES = [
    "[随机血糖|value=11.20|unit=mmol/L]11.20mmol/L，[HbA1c|value=9.6|unit=%] 9.6%。",
    "[T|value=37.2|unit=℃]37.2℃[P|value=96|unit=次/分]96次/分[BP|value=128/76|unit=mmHg]128/76mmHg",
    "[血小板|value=56|unit=×10^9/L|abnormal_flag=low]56×10^9/L↓，[尿糖|value=+++]（+++）",
    "[血小板|value=56|unit=×10⁹/L]56×10⁹/L",
    "[肌酐|value=１３２．５|unit=μmol/L]：１３２．５μmol/L",
    "[体温|value=三十八点五|unit=度]三十八点五度",
    "[ALT|value=45|unit=U/L]、[AST|value=60|unit=U/L]分别为45、60U/L。",
    "[ALT]、[AST]分别为45U/L。",
    "[CEA]分别为4.5、6.1ng/ml。",
    "[肌酐|value=210|unit=umol/L]由98umol/L升至210umol/L",
    "[血钾|value=6.1|unit=mmol/L|abnormal_flag=high]6.1mmol/L（参考值3.5-5.5）↑",
    "[血钾|value=6.1|unit=mmol/L]（参考值3.5-5.5）6.1mmol/L",
    "[血钾]（3.5-5.5mmol/L）",
    "[血糖|value=7-9|unit=mmol/L]波动在7-9mmol/L，[肌钙蛋白|value=<0.01|unit=ng/ml]<0.01ng/ml",
    "[血糖|abnormal_flag=high]升高，[乙肝表面抗原|value=阴性]阴性",
    "[体重]下降5kg，[体温]大于38.5℃时退热，[血糖]控制目标7mmol/L，[HbA1c]应<7%",
    "[T3]6.5℃，[CD]34阳性，复查[血常规]3次，[血糖] 2.[肌酐]",
    "[白蛋白|dose=10g|route=静滴]10g静滴，[白蛋白|value=28|unit=g/L]28g/L",
    "口服[阿司匹林|dose=100mg|frequency=qd|route=口服]100mg qd。",
    "[螺内酯|dose=1片|frequency=每日1次]（20mg/片）每日1次 每次1片",
    "口服[氯吡格雷|route=口服]、[辛伐他汀|route=口服]",
    "[顺铂|dose=40MG|route=IVGTT]40MGIVGTTD1-3+[替吉奥|dose=60MG|frequency=BID|route=PO]60MGPOBIDD1",
    "[缬沙坦|dose=一片|frequency=每日两次]一片，每日两次，静滴[头孢曲松|route=静滴]",
    "[阿卡波糖]、[格列齐特]分别为50mg、30mg",
    "左肾下极可见一[囊肿|site=左肾下极|size=2.1*1.5cm]，大小约2.1*1.5cm。",
    "[肝囊肿|site=肝]，另见肿物，大小约3cm。[恶心]，[肉眼血尿]",
    "右上肢[麻木|site=右上肢]、[疼痛|site=右上肢]、[发热]，胰腺恶性[肿瘤|site=胰腺]",
    "[肿瘤|site=升结肠|size=4×3cm]位于升结肠，约4×3cm",
    "2020年5月出现[胸闷|site=胸|date=2020-05]。末次[放疗|date=2020-07]2020-7，[乏力]明显",
    "[肺癌|site=肺|stage=T2N1M1]伴[骨转移|site=骨]（T2N1M1），距门齿25-30cm[肿物]，[乳头状癌]",
    "直肠管壁[增厚|site=直肠管壁]，肝脏及脾脏[肿大|site=肝脏及脾脏]",
    "[卡托普利|dose=2片]25mg 每次2片",
    "病理：[腺癌|stage=pT3N0M0]，侵及浆膜，切缘未见[癌]，分期pT3N0M0。[胆红素]2度",
    "[直肠癌|site=直肠|stage=ypT2N0M0]术后（ypT2N0M0），[卵巢癌|site=卵巢|stage=ⅢC期]ⅢC期",
    "[发热|duration=两周]、[乏力|duration=两周]两周，[咳嗽]3天前加重，[高血压|duration=10余年]病史10余年",
    "2021.5.7行[胆囊切除术|date=2021-05-07]，3天后[发热]。二〇一八年六月行[胃镜|date=2018-06]",
    "2021-02-30行[胃镜]。2020-1-2、2020-2-3予[化疗]。",
    "2022年3月1日查[血糖|value=8|unit=mmol/L|date=2022-03-01]8mmol/L，[HbA1c|value=9|unit=%|date=2022-03-01]9%",
    "[吸烟|duration=30年|dose=20支|frequency=每天]30年，每天20支，[饮酒|duration=5年]5年",
]


def parse_markup(markup):
    text, entities, offset = "", [], 0
    for match in MARKUP.finditer(markup):
        text += markup[offset : match.start()] + match[1]
        attributes = dict(item.split("=") for item in match[2].split("|")[1:]) or None
        start, offset = len(text) - len(match[1]), match.end()
        entities.append(Entity(start, len(text), "X", match[1], attributes=attributes))
    return Document(text + markup[offset:], entities)


@pytest.mark.parametrize("markup", CASES)
def test_attributes_equal_markup(markup):
    document = parse_markup(markup)
    expected = [(entity.text, entity.attributes) for entity in document.entities]
    AttributeComponent()([document])
    assert [(entity.text, entity.attributes) for entity in document.entities] == expected


def test_random_spans_get_substrings_of_the_text():
    generator = random.Random(0)
    texts = [parse_markup(markup).text for markup in CASES]
    for _ in range(500):
        text = "".join(x[generator.randrange(len(x)) :] for x in generator.sample(texts, 3))
        starts = [generator.randrange(len(text)) for _ in range(12)]
        entities = [Entity(x, min(x + generator.randint(1, 5), len(text)), "sym") for x in starts]
        AttributeComponent()([Document(text, entities)])
        for entity in entities:
            for name, value in (entity.attributes or {}).items():
                assert value
                assert name in ("date", "abnormal_flag") or value in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("８．６", 8.6),
        ("-3", -3),
        ("一百二", 120),
        ("一百零二", 102),
        ("七八", None),
        ("1/2", None),
    ],
)
def test_parse_number(text, expected):
    assert parse_number(text) == expected


@pytest.mark.parametrize("suffix", [".jsonl", ".xlsx", ".csv", ".parquet"])
def test_attributes_round_trip(tmp_path, suffix):
    documents = [parse_markup(markup) for markup in CASES]
    kgner.write_corpus(documents, tmp_path / f"entities{suffix}")
    restored = kgner.read_corpus(tmp_path / f"entities{suffix}")
    assert [d.entities for d in restored] == [d.entities for d in documents]


def test_workbook_stores_numeric_values_as_numbers(tmp_path):
    kgner.write_corpus([parse_markup(markup) for markup in CASES[:2]], tmp_path / "entities.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "entities.xlsx")["entities"].values
    assert [row[header.index("value")] for row in rows] == [11.2, 9.6, 37.2, 96, "128/76"]


def test_date_column_of_another_programs_table_is_an_input_column(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("text,entity,label,date\n咳嗽,咳嗽,症状,2020-01-01\n", encoding="utf-8")
    [document] = kgner.read_corpus(path)
    assert (document.columns, document.entities[0].attributes) == ({"date": "2020-01-01"}, None)
