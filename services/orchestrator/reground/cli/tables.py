"""Results in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reground.pictures import PRESENT
from reground.results import Findings, Grounding, RegionResult
from reground_core.protocols import Location
from reground_core.vocabulary import Vocabulary

COLOURS = {"verified": "green", "unsure": "yellow", "no_match": "magenta", "failed": "red"}


def print_classes(vocabulary: Vocabulary) -> None:
    Console().print(Text(vocabulary.summary, "dim"), soft_wrap=True)


def print_grounding(grounding: Grounding, title: str | None = None) -> None:
    table = Table("#", "label", "status", "confidence", "verifier's yes", title=title, box=box.SIMPLE_HEAD)
    for number, region in enumerate(grounding.regions, 1):
        status = Text(region.status, COLOURS[region.status])
        table.add_row(str(number), Text(region.label or ""), status, f"{region.confidence:.2f}", Text(_detail(region)))
    _print_names(table, grounding)


def print_findings(findings: Findings) -> None:
    if not findings.regions:
        Console().print("Nothing was found. Lower --min-score, or give a few labelled photos as --examples.")
        return
    table = Table("#", "box x1,y1,x2,y2", "score", "label", "status", "confidence", box=box.SIMPLE_HEAD)
    for number, region in enumerate(findings.regions, 1):
        corners, status = ",".join(map(str, region.box_xyxy or ())), Text(region.status, COLOURS[region.status])
        label = Text(region.label or region.error or "")
        table.add_row(str(number), corners, f"{region.score:.2f}", label, status, f"{region.confidence:.2f}")
    _print_names(table, findings)


def _print_names(table: Table, grounding: Grounding) -> None:
    Console().print(table)
    if not grounding.calibrated and any(region.status == "verified" for region in grounding.regions):
        Console(stderr=True).print("No threshold was made for these classes: `verified` is a rough guide.")


def print_locations(locations: Sequence[Location]) -> None:
    table = Table("phrase", "point x,y", "box x1,y1,x2,y2", "present", box=box.SIMPLE_HEAD)
    for found in locations:
        point, corners = (",".join(f"{value:.0f}" for value in values) for values in (found.point_xy, found.box_xyxy))
        place = (point, corners) if found.present >= PRESENT else ("not found", "")
        table.add_row(Text(found.phrase), *place, f"{found.present:.2f}")
    Console().print(table)


def _detail(region: RegionResult) -> str:
    checks = {check.label: check.yes for round in region.rounds for check in round.checks if check.yes is not None}
    return region.error or ", ".join(f"{label} {yes:.2f}" for label, yes in checks.items())
