"""One HTML page that loads nothing from elsewhere and runs no script."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from reground.evaluation.reports import charts, figures
from reground.evaluation.reports.examples import examples
from reground.evaluation.reports.study import Study


def render_page(studies: Sequence[Study]) -> str:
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
        warnings=list(figures.warnings(summaries)),
        charts=list(charts.charts(list(summaries.values()))),
        plot=charts,
        zip=zip,
        rate=figures.rate,
        examples=lambda study: list(examples(study)),
    )
