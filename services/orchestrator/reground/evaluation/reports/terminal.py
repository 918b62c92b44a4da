"""Summaries in the terminal."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reground.evaluation.reports.figures import rate, rows, warnings
from reground.evaluation.reports.findings import Summary, found

COLUMN_WIDTH = 26


def print_summaries(summaries: Mapping[str, Summary], paired: Mapping[str, Summary | None] | None = None) -> None:
    figures, names = rows(summaries, paired), list(summaries)
    abreast = max(Console().width // COLUMN_WIDTH - 1, 1)
    for start in range(0, len(names), abreast):
        part = slice(start, start + abreast)
        table = Table("", box=box.SIMPLE_HEAD, caption="95% intervals, over images", pad_edge=False)
        for name in names[part]:
            table.add_column(
                Text(name), overflow="fold", min_width=max(len(cells[names.index(name)]) for cells in figures.values())
            )
        for title, cells in figures.items():
            if any(cells[part]):
                table.add_row(title, *cells[part])
        Console().print(table)
    for name, summary in summaries.items():
        if summary["kind"] != "evaluate":
            Console().print(Text(f"{name}: {found(summary)}" if len(names) > 1 else found(summary)), soft_wrap=True)
    _warn(summaries)


def print_grid(summaries: Mapping[str, Summary]) -> None:
    """As the paper's tables: a row for each configuration, and the accuracy of each round."""
    rounds = max(len(summary["accuracy_by_round"]) for summary in summaries.values())
    caption = "Accuracy in % by round; F1 of the feedback on round 0; seeds pooled"
    table = Table("", *map(str, range(rounds)), "gain", "F1", box=box.SIMPLE_HEAD, caption=caption, pad_edge=False)
    for name, summary in summaries.items():
        by_round = [f"{accuracy * 100:.1f}" for accuracy in summary["accuracy_by_round"]]
        gain = rate(summary, "gain") if len(by_round) > 1 else ""
        table.add_row(name, *by_round, *[""] * (rounds - len(by_round)), gain, rate(summary["feedback_round_0"], "f1"))
    Console().print(table)
    _warn(summaries)


def _warn(summaries: Mapping[str, Summary]) -> None:
    for line in warnings(summaries):
        Console(stderr=True).print(Text(line), soft_wrap=True)
