"""`kgner aggregate` and `kgner remove-patients`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kgner.cli.console import decode_argument, print_status
from kgner.cli.options import Overwrite
from kgner.errors import KgnerError

MAX_LISTED_SPELLINGS = 12

commands = typer.Typer()


@commands.command("aggregate")
def aggregate_files(
    files: Annotated[
        list[Path], Argument(metavar="TAGGED...", help="The output of predict or match.")
    ],
    group_by: Annotated[str, Option(metavar="COLUMN", help="The column with the patient's id.")],
    terms: Annotated[
        list[str] | None,
        Option(
            "--term",
            help="A disease, symptom, drug or test, with its synonyms and narrower terms. May be "
            "repeated. The default is the commonest findings.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", help="An .xlsx, .csv, .tsv or .parquet file. Default: print CSV."),
    ] = None,
    date_column: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The note's date. The default is a column such as 记录时间."),
    ] = None,
    tagged_only: Annotated[
        bool, Option("--tagged-only", help="Ignore a term's names where they have no entity.")
    ] = False,
    neo4j: Annotated[
        str | None, Option(metavar="URI", help="Load patients, notes and findings into Neo4j.")
    ] = None,
    include_text: Annotated[
        bool, Option("--include-text", help="Also store the notes' text in Neo4j.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn tagged notes into one row for each patient."""
    from kgner.aggregation import aggregate, load_patients
    from kgner.files import protect_output
    from kgner.io.table_writers import list_sheet_paths, write_delimited_rows

    if include_text and not neo4j:
        raise KgnerError("--include-text needs --neo4j.")
    arguments = files, decode_argument(group_by), list(map(decode_argument, terms or ()))
    date_column = date_column and decode_argument(date_column)
    if output or not neo4j:
        paths = list_sheet_paths(output, ["patients", "evidence", "terms"]) if output else []
        if {path.resolve() for path in paths} & {file.resolve() for file in files}:
            raise KgnerError(f"{output} would replace an input file. Use another -o.")
        with ExitStack() as stack:
            for path in paths:
                stack.enter_context(protect_output(path, "aggregate", overwrite))
            table = aggregate(*arguments, date_column=date_column, tagged_only=tagged_only)
            if output:
                table.write(output)
            else:
                rows = ([row[name] for name in table.columns] for row in table.rows)
                write_delimited_rows(sys.stdout, table.columns, rows, lineterminator="\n")
        for term, counts in table.counted_terms.items():
            names = [
                f"{name} {count:,}" for name, count in counts.most_common(MAX_LISTED_SPELLINGS)
            ]
            names += ["..."] * (len(counts) > MAX_LISTED_SPELLINGS)
            print_status(f"{term} counted: {', '.join(names) or 'nothing'}")
        location = f", in {', '.join(map(str, paths))}" if paths else ""
        print_status(f"Patients: {len(table.rows):,}{location}")
    if neo4j:
        counts = load_patients(
            neo4j,
            *arguments,
            date_column=date_column,
            tagged_only=tagged_only,
            include_text=include_text,
        )
        print_status(
            f"Notes: {counts['notes']:,}, findings: {counts['findings']:,}, of which linked to a "
            f"term: {counts['linked']:,}, in {neo4j}"
        )


@commands.command("remove-patients")
def remove_loaded_patients(
    neo4j: Annotated[str, Option(metavar="URI", help="The server, as bolt://localhost:7687.")],
) -> None:
    """Remove what `aggregate --neo4j` loaded. The knowledge graph stays."""
    from kgner.aggregation import remove_patients

    print_status(f"Patients removed: {remove_patients(neo4j):,}")
