"""Summaries in the terminal."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reground.reports.figures import Summary, rows, warnings

RUNS_ABREAST = 3


def print_summaries(summaries: Mapping[str, Summary], paired: Mapping[str, Summary | None] | None = None) -> None:
    figures, names = rows(summaries, paired), list(summaries)
    for start in range(0, len(names), RUNS_ABREAST):
        part = slice(start, start + RUNS_ABREAST)
        table = Table("", box=box.SIMPLE_HEAD, caption="95% intervals, over images")
        for name in names[part]:
            table.add_column(Text(name), overflow="fold")
        for title, cells in figures.items():
            if any(cells[part]):
                table.add_row(title, *cells[part])
        Console().print(table)
    for line in warnings(summaries):
        Console(stderr=True).print(Text(line), soft_wrap=True)
