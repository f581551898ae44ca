"""The runner and its reports, with a fake job whose scores are known."""

import json
import random
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from kgner.document import Document, Entity, Term
from kgner.errors import KgnerError
from kgner.experiments import Experiment, Study, job, reports
from kgner.experiments.directory import StudyDirectory
from kgner.experiments.figures import compute_confusion_matrix
from kgner.experiments.summary import build_recommendations

ENTITIES = [Entity(0, 3, "部位", "膝关节"), Entity(3, 5, "症状", "疼痛")]
TRAIN = [Document(f"膝关节疼痛{n}天", ENTITIES) for n in range(20)]
DEV = [Document(f"膝关节疼痛{n}月", ENTITIES) for n in range(60)]
TEST = [Document(f"膝关节疼痛{n}周", ENTITIES, id=f"patient-{n}") for n in range(100)]


@pytest.fixture
def executed_jobs(monkeypatch):
    """Return the executed jobs. Each predicts an entity with probability `threshold`."""
    jobs = []

    def simulate_job(work, device, listener):
        jobs.append(work)
        config = work["config"]
        if config["dropout"] == 0.9 and config["seed"] == 1:
            raise ValueError(work["texts"][0])
        rng = random.Random(str(config))
        predictions = [
            [(*e.span, 0.9) for e in ENTITIES if rng.random() < config["threshold"]]
            for _ in work["texts"]
        ]
        return {
            "predictions": predictions,
            "loss": [2.0, 1.0],
            "warnings": [],
            "seconds": 1.0,
            "parameter_count": 1234,
        }

    monkeypatch.setattr(job, "_train_and_tag", simulate_job)
    return jobs


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(reports, "draw_figures", lambda results: [])


def make_experiment(directory, variants, train=TRAIN, test=TEST, study_keys=(), **options):
    study = Study(preset="bilstm-softmax", variants=variants, **dict(study_keys))
    return Experiment(study, train, test, folder=directory, workers=1, device="cpu", **options)


def test_run_writes_verdicts_and_escaped_reports(tmp_path, executed_jobs):
    special_name = "<b>$a_1$|"
    variants = {
        "base": {},
        "up": {"threshold": 0.9},
        "down": {"threshold": 0.1},
        special_name: {"epochs": 2},
    }
    results = make_experiment(tmp_path, variants).run()
    stored = json.loads((tmp_path / "results.json").read_bytes())
    assert [pair["verdict"] for pair in stored["comparisons"]] == [
        "better",
        "worse",
        "no detectable difference",
    ]
    up = stored["variants"][1]
    assert up["recall"]["mean"] == pytest.approx(0.9, abs=0.04)
    assert [run["seed"] for run in up["runs"]] == [0, 1, 2]
    assert up["runs"][0]["hashes"]["test"] == stored["data"]["test"]["hash"]

    files = {str(f.relative_to(tmp_path)): f for f in tmp_path.rglob("*.*")}
    content = {name: file.read_text("utf-8", "replace") for name, file in files.items()}
    files_with_text = [name for name, text in content.items() if "膝" in text or "patient-" in text]
    assert files_with_text == ["private/examples.md"]
    assert r"| \<b\>$a\_1$\| | base |" in content["report.md"]
    assert r"\textless{}b\textgreater{}\$a\_1\$\textbar{} & base" in content["table.tex"]
    assert '<td class="words">&lt;b&gt;' in content["report.html"]
    assert stored["recommendations"][0].startswith('Use "up" (F1 9')
    assert stored["recommendations"][0] in content["report.md"]
    for expected in ("base & none & 1,234 & 20", "Variant & 症状 & 部位 & Macro", "Unseen F1"):
        assert expected in content["table.tex"]
    assert "://" not in content["report.html"]

    labels, matrix = compute_confusion_matrix(results.variants["up"])
    assert labels == ["症状", "部位"]
    assert matrix.sum(1).tolist() == pytest.approx([100, 100, 0])
    assert matrix.trace() == pytest.approx(200 * up["recall"]["mean"])


def test_figures_have_every_chinese_glyph(tmp_path, executed_jobs, caplog, recwarn):
    make_experiment(tmp_path, {"全部": {}, "一半": {"share": 0.5, "threshold": 0.1}}, seeds=2).run()
    if "No Chinese font" in caplog.text:
        pytest.skip("no Chinese font is installed")
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 5
    pdf_files = [file.read_bytes() for file in tmp_path.glob("figures/*.pdf")]
    assert len(pdf_files) == 5 and all(pdf.startswith(b"%PDF") for pdf in pdf_files)
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_only_missing_or_changed_runs_are_repeated(tmp_path, executed_jobs, no_figures):
    def count_runs(variants, **options):
        executed_jobs.clear()
        work = make_experiment(tmp_path, variants, **options)
        expected = work.estimate().pending
        work.run()
        assert len(executed_jobs) == expected
        return expected

    variants = {"a": {}, "same as a": {}, "b": {"epochs": 2}}
    assert count_runs(variants) == 6
    assert count_runs(variants) == 0
    assert count_runs(variants, seeds=4) == 2
    assert count_runs(variants | {"b": {"epochs": 3}}) == 3
    assert count_runs(variants, train=[replace(TRAIN[0], entities=ENTITIES[:1]), *TRAIN[1:]]) == 6
    first = json.loads((tmp_path / "results.json").read_bytes())["variants"][0]["runs"][0]["key"]
    (tmp_path / "runs" / f"{first}.json").write_text('{"predic', encoding="utf-8")
    assert count_runs(variants, train=[replace(TRAIN[0], entities=ENTITIES[:1]), *TRAIN[1:]]) == 1


def test_interrupted_study_keeps_finished_runs(tmp_path, executed_jobs, no_figures):
    def raise_interrupt(stage, done, total):
        if len(executed_jobs) == 2:
            raise KeyboardInterrupt

    work = make_experiment(tmp_path, {"a": {}})
    with pytest.raises(KeyboardInterrupt):
        work.run(raise_interrupt)
    assert len(work.run().variants["a"].runs) == len(executed_jobs) == 3


def test_failed_run_is_isolated_and_reported_without_text(tmp_path, executed_jobs, no_figures):
    variants = {"a": {}, "b": {"dropout": 0.9, "threshold": 0.99}}
    results = make_experiment(tmp_path, variants, seeds=4).run()  # Two pairs have too little power.
    assert results.failures == [{"variant": "b", "seed": 1, "reason": "ValueError"}]
    assert [len(variant.runs) for variant in results.variants.values()] == [4, 3]
    assert [gap.verdict for gap in results.comparisons.values()] == ["better"]
    assert "| b | 1 | ValueError |" in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "膝关节" in (tmp_path / "private/failures.log").read_text(encoding="utf-8")


def test_variants_use_identical_folds(tmp_path, executed_jobs, no_figures):
    results = make_experiment(tmp_path, {"a": {}, "b": {"epochs": 2}}, folds=3, seeds=2).run()
    seen = [(work["config"]["seed"], work["train"], work["texts"]) for work in executed_jobs]
    assert seen[0::2] == seen[1::2]
    assert [seed for seed, *_ in seen[0::2]] == list(range(6))
    assert results.variants["a"].scores.micro.gold == 2 * 2 * 120
    assert "training and test files together" in (tmp_path / "report.md").read_text("utf-8")


def test_unrelated_newer_or_locked_directory_raises_error(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(KgnerError, match="not a kgner study"):
        StudyDirectory(tmp_path)
    directory = StudyDirectory(tmp_path / "study")
    with directory.lock(), pytest.raises(KgnerError, match="Another study"):
        make_experiment(directory.path, {"a": {}}).run()
    directory.write_file("kgner.json", '{"kind": "study", "format": 99, "files": {}}')
    with pytest.raises(KgnerError, match="newer kgner"):
        StudyDirectory(directory.path)


def test_variant_overrides_vectors_and_lexicon(tmp_path, executed_jobs, no_figures, tiny_vectors):
    (tmp_path / "mine.csv").write_text("膝关节,身体\n", encoding="utf-8")
    plain = {"knowledge": ["terms"], "control": False}
    variants = {
        "shipped": plain,
        "graph": plain | {"vectors": tiny_vectors},
        "terms": plain | {"lexicon": [tmp_path / "mine.csv"]},
    }
    make_experiment(tmp_path / "out", variants, seeds=1).run()
    actual = [(work["vectors"], [term.text for term in work["lexicon"]]) for work in executed_jobs]
    assert actual == [(None, []), (str(tiny_vectors), []), (None, ["膝关节"])]


def test_variant_that_failed_to_learn_has_no_verdict(tmp_path, executed_jobs, no_figures):
    variants = {"mute": {"threshold": 1e-9}, "a": {}, "b": {"epochs": 2, "baseline": "a"}}
    results = make_experiment(tmp_path, variants).run()
    assert [difference.verdict for difference in results.comparisons.values()] == [
        "no verdict: failed to learn",
        "no detectable difference",
    ]
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "mute failed to learn in 3 of 3 runs" in report and "a failed to" not in report
    assert 'Use "a"' in report


@pytest.mark.parametrize(
    "variants, seeds, expected",
    [
        ({"a": {}, "b": {"threshold": 0.51}}, 3, 'Use "a" .*no variant is shown to be better'),
        ({"a": {}, "b": {"threshold": 0.9}}, 1, '"b" .*scored highest, but no interval'),
        ({"a": {"threshold": 1e-9}}, 2, "No variant can be recommended: failed to learn"),
    ],
)
def test_recommendation_requires_evidence(
    tmp_path, executed_jobs, no_figures, variants, seeds, expected
):
    [sentence] = build_recommendations(make_experiment(tmp_path, variants, seeds=seeds).run())
    assert re.match(expected, sentence)


def test_dev_selection_tests_only_best_variant_with_baseline_and_control(
    tmp_path, executed_jobs, no_figures, tiny_vectors
):
    variants = {
        "base": {"threshold": 0.3},
        "weak": {"threshold": 0.1},
        "terms": {"knowledge": ["terms"]},
    }
    options = {"dev": DEV, "study_keys": {"grid": {"threshold": [0.2, 0.9, 0.5]}}}
    experiment = make_experiment(tmp_path, variants, vectors=tiny_vectors, **options)
    assert experiment.estimate().pending == 3 * (5 + 3)
    results = experiment.run()
    dev_jobs, test_jobs = executed_jobs[:15], executed_jobs[15:]
    assert all(request["texts"] == [d.text for d in DEV] for request in dev_jobs)
    assert all(request["texts"] == [d.text for d in TEST] for request in test_jobs)
    assert [request["config"]["threshold"] for request in test_jobs] == [0.3, 0.9, 0.9] * 3
    assert list(results.variants) == ["base", "terms", "terms (shuffled)"]
    assert [pair.kind for pair in results.comparisons] == ["baseline", "control"]
    assert build_recommendations(results)[0].startswith('Use "terms, threshold = 0.9"')
    assert experiment.estimate().pending == 0

    executed_jobs.clear()
    results = make_experiment(
        tmp_path, variants, vectors=tiny_vectors, test_all=True, **options
    ).run()
    assert [request["config"]["threshold"] for request in executed_jobs] == [0.1] * 3
    assert len(results.comparisons) == 3


def test_dev_selection_is_per_across_block(tmp_path, executed_jobs, no_figures):
    variants = {"a": {"threshold": 0.2}, "b": {"threshold": 0.9}, "c": {}}
    across = {"half": {"share": 0.5}, "all": {}}
    results = make_experiment(tmp_path, variants, dev=DEV, study_keys={"across": across}).run()
    assert list(results.variants) == ["half: a", "half: b", "all: a", "all: b"]
    assert len(build_recommendations(results)) == 2


@pytest.mark.parametrize(
    "options, message",
    [
        ({"study_keys": {"grid": {"epochs": [1, 2]}}}, "needs --dev"),
        ({"study_keys": {"grid": {"epocs": [1]}}, "dev": DEV}, "grid.*Did you mean 'epochs'"),
        ({"dev": TEST}, "100 test records are also --dev records"),
        ({"dev": DEV, "folds": 2}, "cannot be used with --folds"),
        ({"dev": [Document("肺癌", [Entity(0, 2, "dis")])]}, "no entity of a training type"),
        ({"dev": [replace(DEV[0], predicted=True)]}, "kgner's predictions"),
        ({"test": [replace(d, predicted=True) for d in TEST]}, "kgner's predictions"),
        ({"train": [replace(d, predicted=True) for d in TRAIN]}, "kgner's predictions"),
        ({"group_by": "ward"}, "No record has the --group-by column"),
    ],
)
def test_invalid_data_raises_error_before_training(tmp_path, options, message):
    with pytest.raises(KgnerError, match=message):
        make_experiment(tmp_path, {"a": {}}, **options)


def test_lexicon_of_test_entities_is_flagged(tmp_path, executed_jobs, no_figures, tiny_vectors):
    test = [Document(f"膝{n:02}疼痛", ENTITIES) for n in range(100)]
    (tmp_path / "leak.txt").write_text("\n".join(d.text[:3] for d in test), encoding="utf-8")
    terms = {"knowledge": ["terms"], "control": False}
    variants = {
        "base": {"threshold": 0.2},
        "honest": terms | {"threshold": 0.6},
        "leak": terms | {"threshold": 0.99, "lexicon": [tmp_path / "leak.txt"]},
    }
    options = {"vectors": tiny_vectors, "lexicon": [Term("疼痛")]}
    results = make_experiment(tmp_path / "out", variants, test=test, **options).run()
    assert [difference.verdict for difference in results.comparisons.values()] == [
        "better",
        "no verdict: suspected test leakage",
    ]
    report = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    assert 'Use "honest"' in report and "Suspected test leakage in leak.txt" in report
    assert "| leak.txt | 100 | 0.0 | 99.0 | 0.0 | 100.0 | suspected |" in report
    assert "| lexicon | 1 | 50.0 | 1.0 | 0.0 | 0.0 |  |" in report


@pytest.mark.parametrize("column, group_by", [("住院号", None), ("ward", "ward")])
def test_folds_keep_groups_together(tmp_path, executed_jobs, no_figures, column, group_by):
    documents = [replace(d, columns={column: f"P{n // 10}"}) for n, d in enumerate(TEST)]
    groups = {document.text: document.columns[column] for document in documents}
    make_experiment(tmp_path, {"a": {}}, documents, [], folds=3, seeds=1, group_by=group_by).run()
    assert len(executed_jobs) == 3
    for request in executed_jobs:
        train_groups = {groups[text] for text, _ in request["train"]}
        assert not train_groups & {groups[text] for text in request["texts"]}


def test_intervals_resample_patients(tmp_path, monkeypatch, no_figures):
    def simulate_job(request, device, listener):
        """Find both entities for the first `epochs` of ten patients, and one for the others."""
        epochs = request["config"]["epochs"]
        spans = [(*entity.span, 0.9) for entity in ENTITIES]
        predictions = [spans[: 1 + (n // 10 < epochs)] for n in range(100)]
        return {"predictions": predictions, "loss": [], "warnings": [], "seconds": 1.0}

    monkeypatch.setattr(job, "_train_and_tag", simulate_job)
    test = [replace(d, columns={"住院号": f"P{n // 10}"}) for n, d in enumerate(TEST)]
    variants = {"a": {"epochs": 1}, "b": {"epochs": 3}}
    for group_by, expected in (("text", "better"), (None, "no detectable difference")):
        results = make_experiment(tmp_path, variants, test=test, group_by=group_by).run()
        assert [difference.verdict for difference in results.comparisons.values()] == [expected]
    assert "(grouped by 住院号)" in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert results.variants["a"].parameter_count is None


def test_edited_report_is_replaced_only_with_overwrite(tmp_path, executed_jobs, no_figures):
    make_experiment(tmp_path, {"a": {}}).run()
    (tmp_path / "table.tex").write_text("edited", encoding="utf-8")
    with pytest.raises(KgnerError, match=r"table.tex has changed"):
        make_experiment(tmp_path, {"a": {}}, seeds=4).run()
    assert len(executed_jobs) == 3 and (tmp_path / "table.tex").read_bytes() == b"edited"
    (tmp_path / "private").chmod(0o755)
    make_experiment(tmp_path, {"a": {}}, overwrite=True).run()
    assert b"tabular" in (tmp_path / "table.tex").read_bytes()
    assert (tmp_path / "private").stat().st_mode & 0o077 == 0


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_tables_fit_page(tmp_path, executed_jobs, no_figures):
    entities = [Entity(n, n + 1, f"entity type {n}") for n in range(25)]
    documents = [Document(f"{n:030}", entities) for n in range(4)]
    variants = {f"a variant with a long name, {n}": {"epochs": n} for n in range(1, 51)}
    make_experiment(tmp_path, variants, documents[:2], documents[2:], seeds=2).run()
    source = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"Overfull" not in log and b"Float too large" not in log
