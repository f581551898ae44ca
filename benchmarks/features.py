"""The features that everything.py times, through each of their interfaces.

A command's {fields} and a function's parameters name kinds of input in inputs.py, and `out` is an
empty directory. A function does its setup, untimed, and returns the callable to time. Imports are
lazy, so that each row measures only its own start-up time and memory.
"""

import inspect
import re
import sys
from collections import deque
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

import kgner


class Feature(NamedTuple):
    name: str
    interface: str
    size: int  # Of the small input.
    unit: str
    kinds: list[str]
    set_up: Callable[..., Callable[[], object]]


FEATURES: list[Feature] = []


def register_function(name, size, unit="characters", interface="Python"):
    def register(function):
        kinds = list(inspect.signature(function).parameters)
        FEATURES.append(Feature(name, interface, size, unit, kinds, function))

    return register


def register_command(name, size, line, unit="characters"):
    def set_up(**paths):
        from kgner.cli import main

        def run_command():
            sys.argv[1:] = [word.format(**paths) for word in line.split()]
            try:
                main()
            except SystemExit as stop:
                if stop.code:
                    raise

        return run_command

    FEATURES.append(Feature(name, "CLI", size, unit, re.findall(r"{(\w+)}", line), set_up))


def register_endpoint(name, size):
    return register_function(name, size, interface="HTTP")


def consume_iterator(results):
    deque(results, maxlen=0)


def read_texts(path):
    return [document.text for document in kgner.read_corpus(path)]


@cache
def load_tagger(model):
    return kgner.KGEnhancedTagger.load(model, "cpu")


# Labelled data

register_command("check", 100_000, "check {labelled}")


@register_function("check", 100_000)
def _(labelled):
    from kgner.io.check import check_corpus

    return lambda: check_corpus(kgner.read_corpus(labelled))


register_command(
    "convert, brat to Label Studio", 50_000, "convert {brat} --to label-studio -o {out}/a.json"
)
register_command(
    "convert, JSON Lines to brat", 50_000, "convert {labelled} --to brat -o {out}/brat"
)
register_command("convert, BIO to Excel", 20_000, "convert {bio} -o {out}/a.xlsx")


@register_function("convert, JSON Lines to BIO", 50_000)
def _(labelled, out):
    return lambda: kgner.write_corpus(kgner.read_corpus(labelled), out / "a.bio")


register_command("clean", 50_000, "clean {labelled} -o {out}/a.jsonl")
register_command("clean, one document", 50_000, "clean {document} -o {out}/a.jsonl")


@register_function("clean", 50_000)
def _(labelled):
    from kgner.deidentification.cleaning import Cleaner

    return lambda: consume_iterator(Cleaner()(kgner.read_corpus(labelled)))


# Scores and views

register_command("score, with a page", 50_000, "score {predicted} {labelled} -o {out}/a.html")


@register_function("score", 200_000)
def _(predicted, labelled):
    from kgner.scoring import score

    gold = kgner.read_corpus(labelled)
    predictions = [document.entities for document in kgner.read_corpus(predicted)]
    return lambda: score(gold, predictions, gold).to_dict()


register_command("evaluate", 15_000, "evaluate {fast} {labelled}")


@register_function("evaluate", 15_000)
def _(fast, labelled):
    tagger = load_tagger(fast)
    return lambda: tagger.evaluate(kgner.read_corpus(labelled))


@register_function("show and compare", 50_000)
def _(predicted, labelled):
    from kgner.views import compare, show

    gold = kgner.read_corpus(labelled)
    predictions = [document.entities for document in kgner.read_corpus(predicted)]
    return lambda: (show(gold, len(gold)), compare(gold, predictions, len(gold)))


# Tagging

register_command("match, assertions", 200_000, "match {texts} --assertions -o {out}/a.jsonl")
register_command("match, to Excel", 20_000, "match {texts} -o {out}/a.xlsx")
register_command("match, to Parquet", 50_000, "match {texts} -o {out}/a.parquet")
register_command(
    "match, one document", 50_000, "match {document} --format document -o {out}/a.html"
)
register_command(
    "match, dictionary", 10_000, "match {sample} --dictionary {terms} -o {out}/a.csv", "terms"
)


@register_function("match, assertions", 200_000)
def _(texts):
    from kgner.clinical import Annotator, graph_terms

    annotate, records = Annotator(graph_terms(), assertions=True), read_texts(texts)
    return lambda: consume_iterator(map(annotate, records))


register_command("predict, JSON Lines", 30_000, "predict {fast} {texts} -o {out}/a.jsonl")
register_command(
    "predict, one document", 30_000, "predict {fast} {document} --format document -o {out}/a"
)
register_command("predict, Excel to Excel", 20_000, "predict {fast} {workbook} -o {out}/a.xlsx")
register_command("predict, to a page", 20_000, "predict {fast} {texts} -o {out}/a.html")
register_command(
    "predict, codes and assertions",
    20_000,
    "predict {fast} {texts} --dictionary {dictionary} --assertions -o {out}/a.jsonl",
)


@register_function("predict_many", 30_000)
def _(fast, texts):
    tagger, records = load_tagger(fast), read_texts(texts)
    return lambda: consume_iterator(tagger.predict_many(records))


@register_function("predict_many, not exported", 10_000)
def _(model, texts):
    tagger, records = load_tagger(model), read_texts(texts)
    return lambda: consume_iterator(tagger.predict_many(records))


@register_function("predict, a text a call", 10_000)
def _(fast, texts):
    tagger, records = load_tagger(fast), read_texts(texts)
    return lambda: consume_iterator(map(tagger.predict, records))


# Serving


@cache
def create_client(model):
    """Start an in-process server for `model` on a loopback port, and return its client."""
    import httpx

    from kgner.batch import Pipeline
    from kgner.serving import serve

    pipeline, url = Pipeline(model, assertions=True), SimpleQueue()
    Thread(target=lambda: serve(pipeline, port=0, ready=url.put), daemon=True).start()
    hooks = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(
        base_url=url.get(timeout=60), timeout=60, event_hooks=hooks, trust_env=False
    )


@register_endpoint("/tag, a text a request", 10_000)
def _(fast, texts):
    post, records = create_client(fast).post, read_texts(texts)
    return lambda: consume_iterator(post("/tag", json={"text": text}) for text in records)


@register_endpoint("/tag/many", 10_000)
def _(fast, texts):
    post, records = create_client(fast).post, read_texts(texts)
    return lambda: post("/tag/many", json={"texts": records})


@register_endpoint("/tag/file, Excel", 10_000)
def _(fast, workbook):
    post = create_client(fast).post
    return lambda: post("/tag/file", files={"file": ("a.xlsx", workbook.read_bytes())})


@register_endpoint("/page/file, Excel", 10_000)
def _(fast, workbook):
    post = create_client(fast).post
    return lambda: post("/page/file", files={"file": ("a.xlsx", workbook.read_bytes())})


@register_endpoint("/page/text", 10_000)
def _(fast, document):
    post = create_client(fast).post
    return lambda: post("/page/text", json={"text": document.read_text(encoding="utf-8")})


@register_endpoint("/label-studio/predict", 10_000)
def _(fast, labelled):
    post, records = create_client(fast).post, kgner.read_corpus(labelled)
    types = {entity.label for record in records for entity in record.entities}
    labels = "".join(f'<Label value="{name}"/>' for name in types)
    body = {
        "tasks": [{"data": {"text": record.text}} for record in records],
        "label_config": f'<View><Labels name="a" toName="b">{labels}</Labels>'
        '<Text name="b" value="$text"/></View>',
    }
    return lambda: post("/label-studio/predict", json=body)


@register_function("/facts, a term a request", 30, "terms", "HTTP")
def _(terms):
    post, rows = create_client(None).post, kgner.read_terms(terms)
    return lambda: consume_iterator(post("/facts", json={"text": term.text}) for term in rows)


# The graph

register_command("build-graph", 8_000, "build-graph --terms {terms} -o {out}/graph", "terms")


@register_function("build-graph", 8_000, "terms")
def _(terms, out):
    from graph_build import default_triples
    from kgner.knowledge.graph import save_graph

    return lambda: save_graph(default_triples(kgner.read_terms(terms)), out / "graph")


register_command("inspect", 2_000, "inspect 痛 --graph {graph}", "terms")


@register_function("inspect", 2_000, "terms")
def _(graph):
    from kgner.knowledge.facts import describe
    from kgner.knowledge.graph import load_graph

    return lambda: describe("痛", load_graph(graph))


register_command("embed", 500, "embed --graph {graph} --epochs 1 -o {out}/vectors", "terms")


@register_function("embed", 500, "terms")
def _(graph):
    from kgner.knowledge.embedding import embed
    from kgner.knowledge.graph import load_graph

    return lambda: embed(load_graph(graph), epochs=1)


# Training

register_command(
    "train", 3_000, "train {labelled} --preset lite --vectors {vectors} --epochs 1 -o {out}/a"
)
register_command(
    "train, cascade-crf", 1_500, "train {labelled} --preset cascade-crf -o {out}/model"
)


@register_function("train", 3_000)
def _(labelled, vectors):
    tagger = kgner.KGEnhancedTagger("lite", vectors=vectors, epochs=1)
    return lambda: tagger.fit(kgner.read_corpus(labelled))


register_command(
    "distill", 3_000, "distill {fast} {sample} --unlabelled {texts} --epochs 1 -o {out}/model"
)


@register_function("distill", 3_000)
def _(fast, sample, texts):
    from kgner.model.export.distillation import distill

    return lambda: distill(
        load_tagger(fast), kgner.read_corpus(sample), read_texts(texts), epochs=1
    )


register_command("export", 2_000, "export {model} --check {texts} -o {out}/fast")


@register_function("export", 2_000)
def _(model, texts):
    from kgner.model.export.export import export_model

    return lambda: export_model(load_tagger(model), read_texts(texts))


register_command(
    "experiment",
    2_000,
    "experiment {study} --train {labelled} --test {sample} --seeds 1 --workers 1 -o {out}/study",
)


@register_function("experiment", 2_000)
def _(study, labelled, sample, out):
    from kgner.experiments import Experiment, load_study

    parts = kgner.read_corpus(labelled), kgner.read_corpus(sample)
    return Experiment(load_study(study), *parts, folder=out / "study", seeds=1, workers=1).run
