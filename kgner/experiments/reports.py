"""Writing a study's results as JSON, Markdown, LaTeX, figures and a self-contained page."""

import base64
import json
import logging
import re
from contextlib import suppress
from pathlib import Path

import jinja2

from kgner.errors import KgnerError
from kgner.experiments import tables
from kgner.experiments.directory import FORMAT, PRIVATE, StudyDirectory
from kgner.experiments.figures import draw_figures
from kgner.experiments.results import Results
from kgner.experiments.summary import build_notes, build_recommendations
from kgner.files import compute_checksum
from kgner.scoring.rendering import format_latex, format_markdown

RESULTS_FILE = "results.json"


def check_reports_unmodified(directory: StudyDirectory) -> None:
    """Raise if a report in `directory` differs from its checksum in results.json."""
    checksums = {}
    with suppress(OSError, ValueError, LookupError, TypeError):  # kgner 0.1 stored no checksums.
        checksums = dict(json.loads((directory.path / RESULTS_FILE).read_bytes())["report_sha256"])
    for name, checksum in checksums.items():
        if (path := directory.path / name).is_file() and compute_checksum(path) != checksum:
            raise KgnerError(
                f"{path} has changed since `kgner experiment` wrote it. "
                "Rename it, or add --overwrite to replace it."
            )


def write_reports(results: Results, directory: StudyDirectory) -> None:
    recommendations = build_recommendations(results)
    reports = _render_reports(results, recommendations)
    (directory.path / RESULTS_FILE).unlink(missing_ok=True)  # Its checksums become invalid.
    for path in directory.path.glob("figures/figure-*"):
        path.unlink()
    for name, content in reports.items():
        directory.write_file(name, content)
    stored = {
        "format": FORMAT,
        "recommendations": recommendations,
        **results.to_dict(),
        "report_sha256": {name: compute_checksum(directory.path / name) for name in reports},
    }
    directory.write_file(RESULTS_FILE, json.dumps(stored, ensure_ascii=False, indent=1) + "\n")
    warning = ["These quote the test records. Times are counted over all of a variant's runs."]
    examples = tables.build_example_tables(results)
    directory.write_file(
        f"{PRIVATE}/examples.md", format_markdown("The commonest errors", warning, examples)
    )


def _render_reports(results: Results, recommendations: list[str]) -> dict[str, str | bytes]:
    """Return the content of each shareable report, by relative path."""
    study, notes = results.metadata["study"], list(build_notes(results))
    main = list(tables.build_main_tables(results))
    details = list(tables.build_detail_tables(results))
    reports: dict[str, str | bytes] = {"table.tex": format_latex(main + details)}
    main += tables.build_failure_tables(results)
    details.append(tables.build_error_table(results))
    paragraphs = filter(None, (study["description"], *recommendations, *notes))
    reports["report.md"] = format_markdown(study["name"], paragraphs, main + details)
    try:
        figures = draw_figures(results)
    except KgnerError as error:  # No Chinese font is installed.
        logging.getLogger("kgner").warning(f"report.html has no figures. {error}")
        figures, notes = [], [*notes, f"There are no figures. {error}"]
    for number, figure in enumerate(figures, 1):
        words = re.findall(r"[a-z0-9]+", figure.title.partition(":")[0].lower())
        stem = "-".join(["figures/figure", str(number), *words])
        reports |= {f"{stem}.pdf": figure.pdf, f"{stem}.svg": figure.svg}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.filters["base64"] = lambda svg: base64.b64encode(svg).decode("ascii")
    reports["report.html"] = environment.get_template("report.html").render(
        metadata=results.metadata,
        recommendations=recommendations,
        notes=notes,
        main=main,
        figures=figures,
        details=details,
    )
    return reports
