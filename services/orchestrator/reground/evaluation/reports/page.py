"""One HTML page that loads nothing from elsewhere and runs no script."""

import shlex
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from reground.evaluation.reports import charts, figures, findings
from reground.evaluation.reports.examples import examples
from reground.evaluation.reports.study import Study

MARKS = b"<title>Reground: ", b"<h1>Reground report</h1>"
"""Every report has these, by which it is known as one."""


def render_page(studies: Sequence[Study], served: bool = False) -> str:
    """A report that is `served` points to the page's buttons, and any other to commands."""
    environment = Environment(
        loader=PackageLoader("reground.evaluation.reports", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    summaries = {study.name: study.summary for study in studies}
    return environment.get_template("page.html.j2").render(
        studies=studies,
        rows=figures.rows(summaries, {study.name: study.paired for study in studies}),
        warnings=[_in_page_words(line) if served else line for line in figures.warnings(summaries)],
        meanings=figures.MEANINGS,
        found=findings.found,
        next_step=lambda study: findings.next_step(
            study.summary, None if served else shlex.quote(str(study.run.folder))
        ),
        charts=list(charts.charts(list(summaries.values()))),
        plot=charts,
        zip=zip,
        rate=figures.rate,
        examples=lambda study: list(examples(study)),
    )


def _in_page_words(line: str) -> str:
    return line.replace("with --examples", "under Examples in a new job").replace(": see `reground calibrate`", "")
