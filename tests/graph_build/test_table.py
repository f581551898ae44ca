import subprocess
import sys

import pytest

from graph_build import load_shipped_terms, load_simplified_forms
from graph_build.table import find_character, load_common_characters

STRUCTURES = {"独体", "左右", "左中右", "上下", "上中下", "半包围", "全包围", "品字"}
MORPHOLOGIES = {"象形", "指事", "会意", "形声", "unknown"}


@pytest.mark.parametrize(
    ("character", "pinyin", "radical", "structure", "strokes", "morphology", "components"),
    [
        ("膝", "xī", "月", "左右", "15", "形声", "月 桼"),
        ("骼", "gé", "骨", "左右", "15", "形声", "骨 各"),
        ("膀", "bǎng pāng páng", "月", "左右", "14", "形声", "月 旁"),
        ("病", "bìng", "疒", "半包围", "10", "形声", "疒 丙"),
        ("想", "xiǎng", "心", "上下", "13", "形声", "相 心"),
        ("情", "qíng", "忄", "左右", "11", "形声", "忄 青"),
        ("街", "jiē", "行", "左中右", "12", "形声", "彳 圭 亍"),
        ("裹", "guǒ", "衣", "上中下", "14", "形声", "亠 果 𧘇"),
        ("固", "gù", "囗", "全包围", "8", "形声", "囗 古"),
        ("森", "sēn", "木", "品字", "12", "会意", "木"),
        ("休", "xiū", "亻", "左右", "6", "会意", "亻 木"),
        ("日", "rì", "日", "独体", "4", "象形", ""),
        ("本", "běn", "木", "独体", "5", "指事", ""),
        ("㿠", "huàng", "白", "左右", "11", "形声", "白 光"),
        ("𬌗", "hé", "牙", "左右", "10", "形声", "牙 合"),
    ],
)
def test_character_rows_have_expected_values(
    character, pinyin, radical, structure, strokes, morphology, components
):
    row = load_common_characters()[character]
    assert (row.pinyin, row.radical, row.structure) == (pinyin, radical, structure)
    assert (row.strokes, row.morphology, row.components) == (strokes, morphology, components)


@pytest.mark.parametrize(
    ("character", "name"), [("肝", "noun"), ("查", "verb"), ("慢", "adjective"), ("很", "adverb")]
)
def test_first_part_of_speech(character, name):
    assert load_common_characters()[character].pos.split()[0] == name


def test_table_covers_standard_characters_and_basic_block():
    rows = load_common_characters()
    standard = [row for row in rows.values() if row.standard]
    assert len(standard) == 8105
    assert all(row.pinyin and row.pos for row in standard)
    assert sum(row.morphology == "unknown" for row in standard) < 0.1 * len(standard)
    assert {*map(chr, range(0x4E00, 0xA000)), "㗎"} <= rows.keys()
    assert {row.structure for row in rows.values()} == STRUCTURES
    assert {row.morphology for row in rows.values()} == MORPHOLOGIES
    assert all(row.radical and row.strokes.isdigit() for row in rows.values())
    assert {other for row in rows.values() for other in row.list_related()} <= rows.keys()


def test_only_ideographs_have_rows():
    assert "𩩲" not in load_common_characters()
    assert find_character("𩩲").radical == "骨"
    assert find_character("a") is find_character("😀") is None


def test_simplified_forms():
    forms = load_simplified_forms()
    assert "".join(forms[form] for form in "髖裡裏為爲痠線鍾痺脣衞") == "髋里里为为酸线钟痹唇卫"
    assert not forms.keys() & set("乾著瞭藉徵")
    assert not any(load_common_characters()[form].standard for form in forms)
    assert not forms.keys() & set(forms.values())
    assert {len(text) for pair in forms.items() for text in pair} == {1}


def test_shipped_terms():
    terms = load_shipped_terms()
    assert len({term for term, _ in terms}) >= 5000
    assert ("膝关节", "身体") in terms
    assert all(term_type and "#" not in term[0] + term_type for term, term_type in terms)


def test_import_loads_no_heavy_dependencies():
    check = (
        "import sys, graph_build; graph_build.load_simplified_forms();"
        "assert not {'networkx', 'neo4j', 'numpy', 'torch', 'kgner'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
