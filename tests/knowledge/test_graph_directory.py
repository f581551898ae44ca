from pathlib import Path

import pytest

from graph_build.triples import build_term_triples, complete_triples
from kgner.errors import KgnerError
from kgner.knowledge.graph import find_deleted_terms, load_graph, save_graph
from kgner.knowledge.vectors import GraphVectors

TRIPLES = complete_triples(build_term_triples("膝关节", "身体"))


@pytest.fixture
def triples_file(tmp_path):
    save_graph(TRIPLES, tmp_path)
    return tmp_path / "triples.tsv"


def test_truncation_at_any_byte_is_reported(triples_file, caplog):
    content = triples_file.read_bytes()
    for size in range(0, len(content) - 1, 7):
        triples_file.write_bytes(content[:size])
        caplog.clear()
        if content[:size].endswith(b"\n"):  # This is also what deleting the last lines gives.
            load_graph(triples_file.parent)
            assert "Unless you deleted lines, it is truncated" in caplog.text
        else:
            with pytest.raises(KgnerError, match="is truncated"):
                load_graph(triples_file.parent)


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("gb18030"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_resaved_file_loads_without_a_message(encode, triples_file, caplog):
    triples_file.write_bytes(encode(triples_file.read_text(encoding="utf-8")))
    assert load_graph(triples_file.parent) == TRIPLES
    assert not caplog.text


def test_stored_format_2_directories_load_whole():
    directory = Path(__file__).parents[1] / "formats"
    assert ("term:膝关节", "位于", "term:下肢") in load_graph(directory / "graph-2")
    assert find_deleted_terms(directory / "graph-2") == {"肘关节"}
    vectors = GraphVectors.load(directory / "vectors-2")
    assert vectors.relation_vectors["位于"].tolist() == [1, -1]
    assert GraphVectors.load(directory / "vectors-1").relation_vectors == {}
