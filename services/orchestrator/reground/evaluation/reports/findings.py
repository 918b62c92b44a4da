"""A summary in sentences: what was found, what to know about that, and what to do next."""

from collections.abc import Iterator, Mapping
from typing import Any

from reground.evaluation.scope import gaps
from reground.wording import counted

Summary = Mapping[str, Any]
LISTED_ERRORS = 3


def found(summary: Summary) -> str:
    if "searched" not in summary:
        return _named(summary)
    if summary["kind"] == "audit":
        return (
            f"{_named(summary)} Likely missing: {counted(summary['found'], 'object')}, though others may be too. "
            f"Boxes that repeat another: {summary['duplicates']:,}; that fit badly: {summary['loose']:,}."
        )
    likely = f"Found {counted(summary['found'], 'likely object')} in {counted(summary['searched'], 'image')}."
    if summary["kind"] == "evaluate":
        return likely + (f" The average precision is {summary['ap50']:.1%}." if "ap50" in summary else "")
    return f"{likely} Others may have been missed. {_named(summary) if summary['regions'] else ''}".strip()


def _named(summary: Summary) -> str:
    regions, kind = summary["regions"], summary["kind"]
    if regions == summary["failed"]:
        return "Every region failed." if regions else "No region has an answer yet."
    if kind == "evaluate":
        return f"{summary['accuracy']:.1%} of {counted(regions // summary['seeds'], 'region')} were right."
    decided = f" People have decided {summary['decided']:,}." if summary.get("decided") else ""
    if kind == "audit":
        checked, suspects = summary.get("checked", regions - summary["failed"]), summary["suspects"]
        if not checked:
            return f"No label could be checked, of {regions:,}.{decided}"
        unchecked = f" {regions - checked:,} more could not be checked." if checked < regions else ""
        wrong = f"{suspects:,} look" if suspects > 1 else f"{suspects or 'none'} looks"
        return f"Of {counted(checked, 'label')} checked, {wrong} wrong.{unchecked}{decided}"
    named = regions - summary["failed"] - summary["statuses"].get("no_match", 0)
    proof = f" {summary['proof']['text']}" if summary.get("proof") else ""
    return f"A name is suggested for {named:,} of {counted(regions, 'region')}.{decided}{proof}"


def caveats(summary: Summary) -> Iterator[str]:
    """All that keeps the figures from being the whole truth."""
    if summary.get("warning"):
        yield summary["warning"]
    if not summary["complete"]:
        yield f"The run is not finished: its figures are of the {counted(summary['images'], 'image')} done so far."
    for error, count in list(summary["errors"].items())[:LISTED_ERRORS]:
        yield f"{counted(count, 'region')} failed: {error}"
    if others := summary["failed"] - sum(list(summary["errors"].values())[:LISTED_ERRORS]):
        yield f"{counted(others, 'region')} failed from other causes."
    yield from gaps(summary["kind"], summary)
    if count := summary.get("stranded"):
        yield f"Kept but not applied: {counted(count, 'decision')}. The first: {summary['first_stranded'][0]}"
    if summary.get("dataset_trouble"):
        yield f"The dataset is taken as it was last seen: {summary['dataset_trouble']}"


def next_step(summary: Summary, folder: str | None) -> str | None:
    """With a `folder` it names commands, and without one the buttons of the server's page."""
    review = f"run `reground review {folder}`" if folder else "press Review"
    export = f"run `reground export {folder} --out PATH`" if folder else "press Download"
    if summary["kind"] == "evaluate":
        return None
    if "searched" in summary and not summary["regions"]:
        return "To teach it what to look for, give a few labelled images as examples."
    if summary["regions"] == summary["failed"]:
        return f"Mend the cause, and {'run the same command again' if folder else 'resume the job'}."
    if summary["kind"] == "audit":
        if waiting := summary["open_suspects"]:
            return (
                f"To decide the {counted(waiting, 'open suspect')}, {review}. Then {export} for the corrected dataset."
            )
        if summary.get("found") or summary.get("loose") or summary.get("duplicates"):
            return f"To decide the missing objects and bad boxes, {review}. Then {export} for the corrected dataset."
        if summary["decided"]:
            return f"No suspect is left open. For the corrected dataset, {export}."
        return f"To look at the most doubtful labels all the same, {review}."
    if summary["decided"] >= summary["regions"] - summary["failed"]:
        return f"For the labelled dataset, {export}."
    if (summary.get("proof") or {}).get("exportable"):
        return f"For the labelled dataset, {export}. To name the rest first, {review}."
    return f"To teach it and prove its precision, {review}. Then {export} for the labelled dataset."
