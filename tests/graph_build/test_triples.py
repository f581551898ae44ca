import pytest

from graph_build import (
    RELATIONS,
    GraphError,
    default_triples,
    list_graph_terms,
    to_networkx,
)
from graph_build.triples import build_term_triples, check_triple, complete_triples, get_node_kind
from graph_build.tsv import parse_triples, write_triples

KNEE = ("character:膝", "HAS_RADICAL", "radical:月")


@pytest.fixture(scope="module")
def triples():
    return default_triples([("𩩲骬", "穴位"), ("某\t新\n词", None, "X01"), (" ", "空")])


def test_default_triples_are_distinct_and_valid(triples):
    assert len(set(triples)) == len(triples) > 150_000
    assert len({head for head, _, _ in triples if get_node_kind(head) == "character"}) > 20_000
    assert {relation for _, relation, _ in triples} > RELATIONS.keys()
    assert all(check_triple(*triple) for triple in triples)


def test_default_triples_cover_every_relation(triples):
    assert set(triples) >= {
        KNEE,
        ("character:骼", "HAS_PINYIN", "pinyin:gé"),
        ("pinyin:gé", "REPRESENTS", "character:骼"),
        ("character:膝", "HAS_STRUCTURE", "structure:左右"),
        ("character:膝", "HAS_STROKES", "strokes:15"),
        ("character:膝", "HAS_POS", "pos:noun"),
        ("character:膝", "HAS_MORPHOLOGY", "morphology:形声"),
        ("character:骼", "HAS_COMPONENT", "character:各"),
        ("character:髖", "VARIANT_OF", "character:髋"),
        ("term:膝关节", "CONTAINS", "character:膝"),
        ("term:膝关节", "IS_A", "type:身体"),
        ("term:慢阻肺", "SYNONYM_OF", "term:慢性阻塞性肺疾病"),
        ("term:高血压", "TREATED_WITH", "term:氨氯地平"),
    }


def test_extra_terms_add_their_rare_characters(triples):
    assert ("character:𩩲", "HAS_RADICAL", "radical:骨") in triples
    terms = list_graph_terms(triples)
    assert {("𩩲骬", "穴位"), ("某 新 词", None)} <= set(terms)
    assert "空" not in {term_type for _, term_type in terms}


def test_complete_triples_links_new_terms_and_preserves_edits():
    edited = [("character:膝", "HAS_RADICAL", "radical:肉"), ("term:膝𩩲", "IS_A", "type:身体")]
    completed = complete_triples(edited, terms=["肝"])
    assert ("term:膝𩩲", "CONTAINS", "character:膝") in completed
    assert ("character:𩩲", "HAS_COMPONENT", "character:曷") in completed
    assert ("character:曷", "HAS_PINYIN", "pinyin:hé") in completed
    assert ("character:肝", "HAS_RADICAL", "radical:月") in completed
    assert KNEE not in completed
    assert complete_triples(completed) == completed


def test_every_shipped_term_has_a_type(triples):
    assert [term for term, term_type in list_graph_terms(triples) if not term_type] == ["某 新 词"]


def test_open_relation_keeps_its_name_and_tail_becomes_a_term():
    triples = parse_triples(
        ["term:甘草\tcontains\tterm:甘草酸", "term:甘草\t简介\tvalue:豆科"], "file"
    )
    assert [relation for _, relation, _ in triples] == ["contains", "简介"]
    assert list_graph_terms(triples) == [("甘草", None), ("甘草酸", None)]
    assert ("term:甘草酸", "CONTAINS", "character:酸") in complete_triples(triples)


def test_networkx_keeps_parallel_edges():
    pair = [
        ("character:蟲", relation, "character:虫") for relation in ("HAS_COMPONENT", "VARIANT_OF")
    ]
    assert [(a, key, b) for a, b, key in to_networkx(pair).edges(keys=True)] == pair


def test_special_characters_round_trip_through_tsv(tmp_path):
    written = [
        t for term in ["'", '"', '"a"b', "a b", "1:2", "\\"] for t in build_term_triples(term, '"')
    ]
    written.append(("character:南", "HAS_PINYIN", "pinyin:nan"))
    write_triples(written, tmp_path / "triples.tsv")
    lines = (tmp_path / "triples.tsv").read_text(encoding="utf-8").splitlines()
    assert parse_triples(lines, "triples.tsv") == written


def test_spreadsheet_header_quotes_and_empty_cells_are_accepted():
    lines = ["Head\tRelation\tTail", "\t\t", '"character:膝"\t HAS_RADICAL \tradical:月\t\t']
    assert parse_triples([*lines, "\t".join(KNEE)], "file") == [KNEE]


def test_tone_marks_and_relation_case_are_normalized():
    typed = parse_triples(["character:膝\thas_pinyin\tpinyin:xi\u0304"], "file")
    assert typed == [("character:膝", "HAS_PINYIN", "pinyin:xī")]


def test_line_break_inside_a_cell_is_rejected():
    with pytest.raises(GraphError, match="on one line"):
        parse_triples(['"term:膝', '盖"\tIS_A\ttype:身体'], "file")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("character:膝,HAS_RADICAL,radical:月", "expected 3 cells with tabs"),
        ("term:肺炎\tTREATS\t发热", "term:VALUE"),
        ("膝\tHAS_RADICAL\tradical:月", "character:VALUE"),
        ("term:膝\tIS_A\ttype:", "type:VALUE"),
        ("character:膝盖\tHAS_RADICAL\tradical:月", "not one character"),
    ],
)
def test_invalid_line_is_reported_with_its_number(line, message):
    with pytest.raises(GraphError, match=f"file, line 2: .*{message}"):
        parse_triples(["\t".join(KNEE), line], "file")


def test_empty_file_is_rejected():
    with pytest.raises(GraphError, match="no triples"):
        parse_triples([""], "file")
