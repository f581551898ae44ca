import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest

import kgner
from kgner.clinical import Annotator
from kgner.components.entity_linker import Linker, LinkerComponent
from kgner.document import Document, Entity, Term
from kgner.errors import KgnerError

STORED_LINKER = Path(__file__).parents[1] / "formats" / "linker-1"
ROWS = """
I10.x00=高血压 I25.103=冠状动脉粥样硬化性心脏病 E11.900=2型糖尿病 E10.900=1型糖尿病
R81.x00=糖尿 Q05.900=脊柱裂 J92.900=胸膜斑 D86.900=结节病 C53.900=宫颈恶性肿瘤
Z51.000=放射治疗 Z51.200=化学治疗 C20.x00=直肠恶性肿瘤 C78.700=肝和肝内胆管继发性恶性肿瘤
C22.900=肝恶性肿瘤 C16.900=胃恶性肿瘤 K25.900=胃溃疡 C50.000=乳头恶性肿瘤
C73.x00=甲状腺恶性肿瘤 J44.900=慢性阻塞性肺病 L40.900=银屑病 K40.900=单侧腹股沟疝
H00.100=睑板腺囊肿[霰粒肿] J18.900=肺炎，未特指 K29.700=胃炎 R51.x00=头痛 N40.x00=前列腺增生
47.0100=腹腔镜下阑尾切除术 47.0900=阑尾切除术 87.4100=胸部CT检查
"""
CODE_LIST = [Term(name, None, code) for code, name in (row.split("=") for row in ROWS.split())]
SITES = "胃肝肺肾脾胰胆喉舌眼耳鼻脑唇腭颌咽颈胸膈腹肛盆肩臂肘腕手指背腰骶髋臀腿膝踝足趾骨"
# A hospital's own words, which neither spelling nor the graph relates to the names.
KIND_BY_JARGON = {"红区": "炎", "蓝区": "囊肿", "灰区": "结核", "紫区": "息肉"}
SITE_LIST = [
    Term(site + kind, None, f"K00.{number:03d}")
    for number, (site, kind) in enumerate(product(SITES, KIND_BY_JARGON.values()))
]


@pytest.fixture(scope="module")
def linker():
    return Linker(CODE_LIST)


@pytest.fixture(scope="module")
def trained_linker():
    pairs = [
        (site + jargon + suffix, [site + kind])
        for site, (jargon, kind), suffix in product(SITES, KIND_BY_JARGON.items(), ["", "随访"])
        if (site, jargon) != ("肝", "蓝区")
    ]
    extra = [Term("慢性胃炎", None, "K90.0"), Term("左肾囊肿", None, "K91.0")]
    return Linker(SITE_LIST + extra).fit(pairs)


@pytest.fixture
def code_list_path(tmp_path):
    path = tmp_path / "codes.tsv"
    path.write_text("".join(f"{term.code}\t{term.text}\n" for term in CODE_LIST), "utf-8")
    return path


def get_codes(linker, text):
    return [link.code for link in linker.link_texts([text])[0].codes]


def link_entity(mention, *terms, label="疾病"):
    dictionary = [term if isinstance(term, Term) else Term(term, None, "X") for term in terms]
    entities = Annotator(dictionary)(mention, [Entity(0, len(mention), label)])
    return next(entity for entity in entities if entity.text == mention)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("冠心病", ["I25.103"]),
        ("COPD", ["J44.900"]),
        ("高血壓病", ["I10.x00"]),
        ("Ⅱ型糖尿病", ["E11.900"]),
        ("银泄病", ["L40.900"]),
        ("高雪压", ["I10.x00"]),
        ("胃炎已排除，头痛", ["R51.x00"]),
        ("霰粒肿", ["H00.100"]),
        ("肺炎", ["J18.900"]),
        ("右侧腹股沟疝", ["K40.900"]),
        ("双侧腹股沟疝", []),
        ("胃溃疡型低分化腺癌", ["C16.900"]),
        ("甲状腺乳头状癌", ["C73.x00"]),
        ("宫颈鳞癌IIB期放化疗后", ["C53.900", "Z51.000", "Z51.200"]),
        ("直肠癌肝转移", ["C20.x00", "C78.700"]),
        ("1.高血压 2.冠心病 3.2型糖尿病", ["I10.x00", "I25.103", "E11.900"]),
        ("头痛高血压", ["R51.x00", "I10.x00"]),
        ("胃炎，肝癌", ["K29.700", "C22.900"]),
        ("头痛，否认高血压冠心病", ["R51.x00"]),
        ("无畏寒头痛，胃炎", ["K29.700"]),
        ("十二指肠乳头癌", []),
        ("胃炎不伴头痛", ["K29.700"]),
        ("腹腔镜阑尾切除", ["47.0100"]),
        *((text, []) for text in ["脊柱", "胸膜", "结节", "糖尿病", "肝", "", " ", "？", "\ud800"]),
    ],
)
def test_line_gets_codes_in_text_order(linker, text, expected):
    assert get_codes(linker, text) == expected


def test_long_line_keeps_its_first_and_last_diagnosis(linker):
    assert get_codes(linker, "头痛；" + "随访；" * 200 + "胃炎") == ["R51.x00", "K29.700"]


def test_only_exact_name_scores_one(linker):
    exact, synonym = linker.link_texts(["高血压", "高血压病"])
    assert exact.codes[0].score == 1 > synonym.codes[0].score


def test_repeated_name_gets_its_subdivided_code():
    terms = [Term("霍乱", None, code) for code in ("A00", "A00.901", "A00.902")]
    assert get_codes(Linker(terms), "霍乱") == ["A00.901"]
    assert get_codes(Linker(terms).fit([("吐泻", ["A00.902"])]), "吐泻") == ["A00.902"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("左侧股骨颈骨折", "右侧股骨颈骨折"),
        ("股骨颈骨折(左)", "股骨颈骨折(右)"),
        ("急性肾功能衰竭", "慢性肾功能衰竭"),
        ("急性肾功能衰竭", "亚急性肾功能衰竭"),
        ("上消化道出血", "下消化道出血"),
        ("甲状腺良性肿瘤", "甲状腺恶性肿瘤"),
        ("高蛋白血症", "低蛋白血症"),
        ("高钾血症", "高钠血症"),
        ("1型糖尿病", "2型糖尿病"),
        ("Ⅰ型糖尿病", "二型糖尿病"),
        ("房室传导阻滞II度", "房室传导阻滞Ⅲ度"),
        ("维生素B1缺乏", "维生素B12缺乏"),
        ("维生素A缺乏", "维生素D缺乏"),
        ("急性甲型肝炎", "急性乙型肝炎"),
        ("霍奇金淋巴瘤", "非霍奇金淋巴瘤"),
        ("胃溃疡伴有出血", "胃溃疡不伴有出血"),
        ("甲状腺功能亢进症", "甲状腺功能减退症"),
        ("甲状腺功能亢进症", "甲状旁腺功能亢进症"),
        ("胃良性肿瘤", "肝良性肿瘤"),
        ("乙状结肠", "乙状结肠癌"),
        ("直肠恶性肿瘤", "直肠恶性肿瘤切除术"),
        ("头痛", "霍乱"),
    ],
)
def test_conflicting_qualifiers_give_no_code(one, other):
    assert link_entity(one, other).code is None
    assert link_entity(other, one).code is None


@pytest.mark.parametrize(
    ("mention", "term"),
    [
        ("急性化脓性阑尾炎", "急性阑尾炎"),
        ("高血压病", "高血压"),
        ("左股骨骨折", "股骨骨折"),
        ("胃窦癌", "胃恶性肿瘤"),
        ("急性心肌梗塞", "急性心肌梗死"),
        ("二型糖尿病", "II型糖尿病"),
        ("肺炎", "肺炎,病原体未特指"),
        ("2型糖尿病", "糖尿病"),
    ],
)
def test_term_list_gives_code_of_equivalent_or_broader_term(mention, term):
    entity = link_entity(mention, term, "霍乱", "1型糖尿病")
    assert (entity.code, entity.term) == ("X", term)
    assert 0.5 <= entity.similarity < 1


@pytest.mark.parametrize(
    ("text", "name"),
    [("二尖瓣环", "二尖瓣疾病"), ("蚓状肌腱", "肌腱疾患"), ("乙肝免疫球蛋白", "乙型肝炎")],
)
def test_body_part_or_drug_gets_no_disease_code(text, name):
    assert get_codes(Linker([Term(name, None, "A00.0")]), text) == []


def test_narrower_term_gives_no_code():
    assert link_entity("肾功能衰竭", "急性肾功能衰竭").code is None


@pytest.mark.parametrize(
    ("label", "expected"), [("药物", "D1"), ("dru", "D1"), ("ite", "L1"), ("疾病", None)]
)
def test_term_list_offers_only_terms_of_entity_type(label, expected):
    terms = Term("葡萄糖酸钙", "检验", "L1"), Term("葡萄糖酸钙片", "药物", "D1")
    entity = link_entity("葡萄糖酸钙片剂", *terms, label=label)
    assert entity.code == expected


def test_name_is_found_among_many_with_common_characters():
    names = [f"慢性{chr(0x5000 + n)}{chr(0x6000 + n)}综合征" for n in range(2000)]
    assert link_entity("慢性疲劳综合症", *names, "慢性疲劳综合征").term == "慢性疲劳综合征"


@pytest.mark.parametrize(
    ("mention", "label", "expected"),
    [
        *(
            ("高血压病", label, "I10.x00")
            for label in ["疾病", "dis", "疾病和诊断", "Disease", "T1"]
        ),
        *(
            ("高血压病", label, None)
            for label in ["药物", "bod", "检查", "ite", "手术", "解剖部位"]
        ),
        *(("阑尾切除", label, "47.0900") for label in ["手术", "pro"]),
        ("阑尾切除术", "T1", "47.0900"),
        ("阑尾切除术", "疾病", None),
        ("胸部CT检查", "影像检查", "87.4100"),
        ("脊柱", "疾病", None),
        ("胸膜", "T1", None),
    ],
)
def test_entity_gets_code_only_from_list_that_fits_its_type(linker, mention, label, expected):
    document = Document(mention, [Entity(0, len(mention), label, mention)])
    LinkerComponent(linker)([document])
    assert document.entities[0].code == expected


def test_doubtful_entity_has_candidates_and_no_code():
    entity = link_entity("静脉曲张", Term("颞静脉曲张", None, "I86.8"))
    assert (entity.code, entity.term, entity.similarity) == (None, None, None)
    assert entity.candidates.startswith("I86.8 颞静脉曲张 (0.")


def test_classification_does_not_change_model_spans():
    residual = [Term(f"其他{chr(0x5000 + n)}病", None, f"Z{n:02d}.8") for n in range(100)]
    annotator = Annotator(CODE_LIST + residual)
    entities = annotator("2型糖尿病头痛，胃炎", [Entity(0, 5, "dis"), Entity(5, 6, "bod")])
    assert [(e.text, e.code) for e in entities] == [("2型糖尿病", "E11.900"), ("头", None)]
    assert [e.code for e in annotator("头痛，胃炎")] == ["R51.x00", "K29.700"]


def test_code_list_without_model_codes_only_diagnoses(code_list_path):
    pipeline = kgner.load(dictionaries=[code_list_path])
    entities = pipeline("脊柱无畸形，胸膜增厚。2型糖尿病，糖尿病，冠心病，服阿司匹林").entities
    assert [(e.text, e.code) for e in entities if e.code] == [
        ("2型糖尿病", "E11.900"),
        ("冠心病", "I25.103"),
    ]
    assert "糖尿" not in [entity.text for entity in entities]


def test_results_do_not_depend_on_batch_or_thread(linker):
    generator = random.Random(0)
    pieces = [term.text for term in CODE_LIST] + list("，伴无左癌1a𬌗(\n")
    texts = ["".join(generator.choices(pieces, k=generator.randint(0, 20))) for _ in range(150)]
    with ThreadPoolExecutor(4) as threads:
        alone = [result[0] for result in threads.map(linker.link_texts, ([text] for text in texts))]
    assert alone == linker.link_texts(texts)
    assert sum(bool(linking.codes) for linking in alone) > 100


def test_training_generalizes_to_unseen_text(trained_linker):
    assert Linker(SITE_LIST).link_texts(["肝蓝区"])[0].codes == ()
    assert [link.term for link in trained_linker.link_texts(["肝蓝区"])[0].codes] == ["肝囊肿"]


def test_training_keeps_strict_guards(trained_linker):
    for text, contradicted in [
        ("急性胃炎", "慢性胃炎"),
        ("右肾囊肿", "左肾囊肿"),
        ("否认胃炎", "胃炎"),
    ]:
        (linking,) = trained_linker.link_texts([text], min_score=0)
        assert contradicted not in [link.term for link in linking.codes]


def test_few_pairs_apply_to_identical_text_by_majority(caplog):
    pairs = [("老毛病", ["K29.700", "头痛"])] * 3 + [("老毛病", ["高血压", "不在表中"])]
    linker = Linker(CODE_LIST).fit(pairs)
    assert get_codes(linker, "老毛病") == ["K29.700", "R51.x00"]
    assert get_codes(linker, "冠心病") == ["I25.103"]
    assert "left out: 1 of 8" in caplog.text
    assert "too few distinct texts" in caplog.text


def test_pairs_of_another_code_list_are_rejected():
    with pytest.raises(KgnerError, match="is in the code list"):
        Linker(CODE_LIST).fit([("胃炎", ["A99"])])


def test_saved_and_pickled_linker_give_same_links_without_training_text(trained_linker, tmp_path):
    texts = ["肝蓝区", "胃红区随访", "肾灰区，舌红区", "zzz"]
    trained_linker.save(tmp_path)
    for copy in (Linker.load(tmp_path), pickle.loads(pickle.dumps(trained_linker))):
        assert copy.link_texts(texts) == trained_linker.link_texts(texts)
    assert not any("蓝区".encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_stored_linker_gives_recorded_links():
    linkings = Linker.load(STORED_LINKER).link_texts(["肝蓝区", "胃红区随访", "胃脏紫区，肺灰区"])
    assert [linking.codes for linking in linkings] == [
        (("K00.005", "肝囊肿", 0.99),),
        (("K00.000", "胃炎", 0.91),),
        (("K00.003", "胃息肉", 0.99), ("K00.010", "肺结核", pytest.approx(0.98, abs=0.011))),
    ]


def test_damaged_linker_is_rejected(tmp_path):
    directory = shutil.copytree(STORED_LINKER, tmp_path / "linker")
    (directory / "linker.json").write_text("{}", "utf-8")
    with pytest.raises(KgnerError, match="truncated or damaged"):
        Linker.load(directory)
