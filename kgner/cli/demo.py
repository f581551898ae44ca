"""`kgner demo`."""

from typing import Annotated

import typer

from kgner.cli.console import print_status, show_progress

commands = typer.Typer()

DISPLAYED_SENTENCE_COUNT = 6


@commands.command("demo")
def run_demo(
    preset: Annotated[str, typer.Option(help="lite needs no download.")] = "quick",
    encoder: Annotated[str | None, typer.Option(help="A BERT: a name or a directory.")] = None,
) -> None:
    """Run the whole path on the bundled sample: graph, vectors, training and tagging."""
    from kgner.knowledge.embedding import load_default_vectors
    from kgner.model.tagger import KGEnhancedTagger
    from kgner.pipeline import Pipeline
    from kgner.sample import sample_corpus
    from kgner.views.terminal import print_document

    print_status(
        "1. Building the graph and learning its TransE vectors (once; they are then cached)."
    )
    with show_progress() as progress:
        vectors = load_default_vectors(progress=progress)
    print_status(f"   {len(vectors.labels):,} nodes and {len(vectors.triples):,} triples.")

    train, test = sample_corpus()
    tagger = KGEnhancedTagger(preset, vectors=vectors, encoder=encoder)
    print_status(f"2. Training the {preset} preset on {len(train)} synthetic sentences.")
    with show_progress() as progress:
        tagger.fit(train, progress=progress)

    print_status("3. Tagging sentences that it has not seen.\n")
    for document in Pipeline(tagger).pipe(test[:: len(test) // DISPLAYED_SENTENCE_COUNT]):
        print_document(document)
    print(
        f"\nStrict F1 on {len(test)} held-out sentences: {tagger.evaluate(test).micro.f1:.1%}. "
        "They are synthetic and model-labelled, so this is not accuracy on real records."
    )
