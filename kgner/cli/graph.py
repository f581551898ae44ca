"""Commands for the knowledge graph: build-graph, embed and inspect."""

import json
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kgner.cli.console import decode_argument, print_status, show_progress
from kgner.cli.options import Encoding, Overwrite
from kgner.errors import KgnerError
from kgner.knowledge.hyperparameters import Hyperparameters

if TYPE_CHECKING:
    from kgner.knowledge.importing import ImportedGraph
    from kgner.knowledge.inspection import NodeReport

commands = typer.Typer()

GRAPH, VECTORS = Path("graph"), Path("vectors")
MAX_PRINTED_TERMS = 8
MAX_PRINTED_RELATIONS = 25
RANKING_METRICS = {
    "mrr": "MRR",
    "mean_rank": "Mean rank",
    "hits_at_1": "Hits@1",
    "hits_at_3": "Hits@3",
    "hits_at_10": "Hits@10",
}

Neo4j = Annotated[
    str | None,
    typer.Option(
        "--neo4j",
        metavar="URI",
        help="A server such as bolt://localhost:7687. The password is read from NEO4J_PASSWORD.",
    ),
]
Graph = Annotated[
    Path | None,
    typer.Option(help="A graph directory. Default: ./graph, or else the shipped graph."),
]


@commands.command("build-graph")
def build_graph(
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory to write.")] = GRAPH,
    terms: Annotated[
        list[Path] | None, typer.Option(help="A term list to add. May be repeated.")
    ] = None,
    triples: Annotated[
        list[Path] | None,
        typer.Option(help="A table of head, relation and tail to add. May be repeated."),
    ] = None,
    import_neo4j: Annotated[
        str | None,
        typer.Option(metavar="URI", help="Add a Neo4j database's named nodes. It is only read."),
    ] = None,
    import_label: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Import only nodes with this label. May be repeated."),
    ] = None,
    graph: Annotated[
        Path | None, typer.Option(help="A graph directory to extend, instead of the shipped one.")
    ] = None,
    shipped: Annotated[
        bool, typer.Option(help="Start from the shipped graph, or from an empty one.")
    ] = True,
    neo4j: Neo4j = None,
    restore_deleted: Annotated[
        bool,
        typer.Option(
            "--restore-deleted", help="Add back what you deleted from the directory or Neo4j."
        ),
    ] = False,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the graph of characters and terms, and load it into Neo4j if asked."""
    from graph_build.triples import get_node_kind
    from kgner.files import check_output_is_not_input, protect_output
    from kgner.knowledge import graph as storage
    from kgner.knowledge import importing

    triples_path = output / storage.TRIPLES
    check_output_is_not_input(triples_path, [*(terms or ()), *(triples or ())])
    if import_label and import_neo4j is None:
        raise KgnerError("--import-label needs --import-neo4j.")
    if not (shipped or graph or terms or triples or import_neo4j):
        raise KgnerError("--no-shipped needs --terms, --triples or --import-neo4j.")
    # Extending a graph in its own directory preserves the user's edits.
    is_in_place = graph is not None and graph.resolve() == output.resolve()
    with protect_output(output, "build-graph", overwrite or is_in_place):
        imports = [importing.import_terms(path, encoding) for path in terms or ()]
        imports += [importing.import_triples(path, encoding) for path in triples or ()]
        if import_neo4j is not None:
            labels = list(map(decode_argument, import_label or ()))
            imports.append(importing.import_neo4j(import_neo4j, labels))
        for imported in imports:
            _print_import(imported)
        deleted_terms = set() if restore_deleted else storage.find_deleted_terms(graph or output)
        built = storage.build_graph(
            base=graph,
            triples=(triple for imported in imports for triple in imported.triples),
            include_shipped=shipped,
            deleted_terms=deleted_terms,
        )
        backup_path = storage.save_graph(built, output, deleted_terms)
    if deleted_terms:
        print_status(
            f"Terms that you deleted, which stay deleted: {len(deleted_terms):,}, such as "
            f"{min(deleted_terms)}. To restore them, rebuild with --restore-deleted."
        )
    if backup_path:
        print_status(
            f"{output} had triples that this graph lacks, so its file is kept as {backup_path}. "
            "To extend a graph, add --graph DIRECTORY."
        )
    kinds = list(map(get_node_kind, {node for head, _, tail in built for node in (head, tail)}))
    print(
        f"Wrote {len(built):,} triples about {kinds.count('character'):,} characters "
        f"and {kinds.count('term'):,} terms to {triples_path}"
    )
    if neo4j is not None:
        with show_progress() as progress:
            loaded_count = storage.save_to_neo4j(built, neo4j, progress, restore_deleted)
        print(f"Loaded {loaded_count:,} of them into {neo4j}")
        if loaded_count < len(built):
            print_status(
                "The others were loaded before. Any that you deleted there stay deleted, "
                "unless you add --restore-deleted."
            )


@commands.command("embed")
def embed_graph(
    model: Annotated[
        str, typer.Option(help="A PyKEEN model, such as transe, distmult or rotate.")
    ] = "transe",
    graph: Graph = None,
    neo4j: Neo4j = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The directory to write.")
    ] = VECTORS,
    dimensions: Annotated[int, typer.Option(min=2, max=2048)] = Hyperparameters.dimensions,
    epochs: Annotated[int, typer.Option(min=1)] = Hyperparameters.epochs,
    learning_rate: Annotated[
        float, typer.Option(help="Adam's initial learning rate.")
    ] = Hyperparameters.learning_rate,
    batch_size: Annotated[int, typer.Option(min=2)] = Hyperparameters.batch_size,
    negatives: Annotated[
        int, typer.Option(min=1, max=1024, help="Negative samples for each triple.")
    ] = Hyperparameters.negatives,
    loss: Annotated[
        str, typer.Option(help="A PyKEEN loss, such as marginranking or nssa.")
    ] = Hyperparameters.loss,
    model_kwargs: Annotated[
        str, typer.Option(metavar="JSON", help="Arguments of the PyKEEN model.")
    ] = "{}",
    loss_kwargs: Annotated[
        str, typer.Option(metavar="JSON", help="Arguments of the PyKEEN loss.")
    ] = "{}",
    plot: Annotated[
        Path | None, typer.Option(help="Draw the loss and a 2-D map in a PNG, SVG or PDF file.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    device: Annotated[str, typer.Option(help="cpu, cuda, mps or auto.")] = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Learn a vector for each node of the graph, and measure the vectors."""
    from kgner.files import check_replaceable, protect_output
    from kgner.knowledge import embedding, vectors
    from kgner.knowledge.graph import select_graph
    from kgner.knowledge.neighbourhood import check_plot_path
    from kgner.knowledge.plots import plot_embedding

    with ExitStack() as stack:
        if plot:
            check_plot_path(plot)
            stack.enter_context(protect_output(plot, "embed", overwrite))
        stack.enter_context(protect_output(output, "embed", overwrite))
        progress = stack.enter_context(show_progress())
        check_replaceable(output, vectors.KIND)
        learned = embedding.embed(
            select_graph(graph, neo4j),
            model,
            dimensions=dimensions,
            epochs=epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            negatives=negatives,
            loss=loss,
            model_kwargs=_parse_json_object(model_kwargs, "--model-kwargs"),
            loss_kwargs=_parse_json_object(loss_kwargs, "--loss-kwargs"),
            seed=seed,
            device=device,
            progress=progress,
        )
        learned.save(output)
        if plot:
            plot_embedding(learned, plot)
    print(f"Wrote {len(learned.labels):,} {learned.metrics['model']} vectors to {output}")
    _print_metrics(learned.metrics)
    print_status(f"Train with them: kgner train FILE --vectors {output} -o model")


@commands.command("inspect")
def inspect_text(
    text: Annotated[str, typer.Argument(help="A character or a term.")],
    graph: Graph = None,
    vectors: Annotated[
        Path | None,
        typer.Option(help="A vectors directory. Default: ./vectors, or else the cached vectors."),
    ] = None,
    neighbours: Annotated[int, typer.Option(min=0, max=100, help="How many to show.")] = 10,
    plot: Annotated[Path | None, typer.Option(help="Draw it in a PNG, SVG or PDF file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Show a character's or a term's facts and nearest neighbours."""
    from kgner.files import protect_output
    from kgner.knowledge.inspection import inspect_node

    with protect_output(plot, "inspect", overwrite) if plot else nullcontext():
        report = inspect_node(
            decode_argument(text),
            graph=graph,
            vectors=vectors,
            neighbour_count=neighbours,
            plot=plot,
        )
    if plot:
        print_status(f"Drew {plot}")
    print(json.dumps(report, ensure_ascii=False) if as_json else _format_report(report))


def _parse_json_object(text: str, option: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise KgnerError(f'{option} must be a JSON object such as {{"margin": 2}}, got {text}.')


def _print_import(imported: "ImportedGraph") -> None:
    relations, nodes = imported.count_relations(), imported.count_nodes()
    print_status(
        f"Imported {relations.total():,} triples about {nodes['term']:,} terms "
        f"from {imported.source}"
    )
    for name, counts in ("Relations", relations), ("Types", imported.count_types()):
        if counts:
            listed = [f"{key} ({count:,})" for key, count in counts.most_common()]
            print_status(f"  {name}: {_join_first_items(listed, MAX_PRINTED_RELATIONS)}")
    if nodes["value"]:
        print_status(f"  Descriptions and other values, which are not terms: {nodes['value']:,}")
    for line in imported.diagnostics.format_summary():
        print_status(f"  {line}")


def _print_metrics(metrics: dict[str, Any]) -> None:
    held_out = metrics["held_out"]
    if held_out["triples"]:
        print(f"Link prediction on {held_out['triples']:,} held-out triples, filtered:")
        print(" " * 24 + "".join(f"{title:>11}" for title in RANKING_METRICS.values()))
        rows = {metrics["model"]: held_out, "Baseline: commonest tail": held_out["commonest"]}
        for name, row in rows.items():
            print(f"{name:24}" + "".join(f"{row[key]:11.3f}" for key in RANKING_METRICS))
        if held_out["mrr"] <= held_out["commonest"]["mrr"]:
            print_status(
                "The vectors predict links no better than the baseline. Try more --epochs."
            )
    if probed := [f"{name} {result['accuracy']:.1%}" for name, result in metrics["probe"].items()]:
        print(f"A linear probe recovers: {', '.join(probed)}")


def _format_report(report: "NodeReport") -> str:
    rows = {relation: " ".join(values) for relation, values in report["facts"].items()}
    for relation, heads in report["incoming"].items():
        rows[f"<- {relation}"] = _join_first_items(heads, MAX_PRINTED_TERMS)
    if terms := report["terms"]:
        rows["In terms"] = _join_first_items(terms, MAX_PRINTED_TERMS)
    if nearest := report["neighbours"]:
        scored = "  ".join(f"{other} {score:.2f}" for other, score in nearest.items())
        rows["Nearest"] = f"{scored}  (by {report['measure']})"
    return "\n".join([report["text"], *(f"  {name:<15} {row}" for name, row in rows.items())])


def _join_first_items(items: list[str], limit: int) -> str:
    remainder = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return " ".join(items[:limit]) + remainder
