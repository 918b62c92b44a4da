"""A summary's figures as text, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping

from reground.evaluation.reports.findings import Summary, caveats

CORRELATIONS = {
    "self_consistency": "self-consistency",
    "equivalent_correlation": "correlation of equivalent phrases",
    "different_correlation": "correlation of different things",
}
NAMES = {
    "accuracy": "accuracy",
    "macro_accuracy": "macro accuracy",
    "gain": "gain over round 0",
    "centre_accuracy": "centre baseline",
    "gain_over_centre": "gain over the centre",
    **CORRELATIONS,
    "ap50": "AP50",
    "precision": "precision",
    "recall": "recall",
    "agreement": "agrees with the given label",
    "verified_share": "verified",
    "verified_precision": "right when verified",
    "calibration_error": "calibration error",
}

MEANINGS = {
    "failed": "Regions with no answer, such as those of a damaged image.",
    "suspects (score over 0.5)": "Labels that are more likely wrong than right, or missing.",
    "decided by people": "Regions that were named or removed in review.",
    "accuracy": "The share of regions whose answer is the dataset's label. Failed regions count as wrong.",
    "AP50": "The average precision of found boxes that overlap an object of their class by half, over the classes.",
    "precision": "Of the found regions that score over 0.5, those that are an object of their class.",
    "recall": "Of the dataset's objects, those that such a region found.",
    "macro accuracy": "The mean of the classes' accuracies.",
    "gain over round 0": "The points of accuracy that feedback added.",
    "agrees with the given label": "Of the labels in the class list, those that are also the answer, and no suspect.",
    "verified": "The share of answers that the verifier accepted with enough confidence, or that review proved.",
    "right when verified": "The accuracy of the verified answers.",
    "calibration error": "The mean gap between confidence and accuracy.",
    "accuracy by round": "In percent, from before any feedback to the final answer.",
    "wrong to right, right to wrong": "The regions whose answer feedback mended, and those that it spoiled.",
    "feedback F1 in round 0": "How well the first verdict tells right answers from wrong ones.",
    "seconds a region": "The time of all the run's commands, without the loading of models.",
    "calls a region": "Questions to the vision-language model.",
}


def rate(figures: Summary | None, name: str, difference: bool = False) -> str:
    """A percentage or a difference in points, with its interval. A correlation stays a fraction."""
    if not figures or figures.get(name) is None:
        return ""
    scale, digits = (1, 3) if name in CORRELATIONS else (100, 1)
    sign = "+" if difference or name.startswith("gain") else ""
    value, *ends = (f"{x * scale:{sign}.{digits}f}" for x in (figures[name], *(figures.get(f"{name}_interval") or ())))
    return f"{value}{'%' if scale == 100 and not sign else ''}" + (f" ({ends[0]} to {ends[1]})" if ends else "")


def rows(summaries: Mapping[str, Summary], paired: Mapping[str, Summary | None] | None = None) -> dict[str, list[str]]:
    """Each figure that any run has, with a cell for each run. `paired` holds differences from the first run."""
    columns = [dict(_cells(summary, (paired or {}).get(name))) for name, summary in summaries.items()]
    titles = dict.fromkeys(title for column in columns for title in column)
    table = {title: [column.get(title, "") for column in columns] for title in titles}
    return {title: cells for title, cells in table.items() if any(cells)}


def warnings(summaries: Mapping[str, Summary]) -> Iterator[str]:
    """Of several runs, each line starts with its run's name."""
    for name, summary in summaries.items():
        yield from (f"{name}: {line}" if len(summaries) > 1 else line for line in caveats(summary))
    guessed = (name for name, own in summaries.items() if own.get("feedback_source") == "verifier")
    if names := [
        name for name in guessed if summaries[name]["kind"] == "evaluate" and not summaries[name]["calibrated"]
    ]:
        yield f"No threshold was calibrated for the model and classes of {', '.join(names)}: see `reground calibrate`."


def _cells(summary: Summary, paired: Summary | None) -> Iterator[tuple[str, str]]:
    regions = summary["regions"]
    seeds = summary["seeds"]
    yield "regions (images)", f"{regions // seeds:,} ({summary['images'] // seeds:,})"
    yield "seeds, pooled", str(seeds) if seeds > 1 else ""
    yield "failed", f"{summary['failed']:,}"
    yield "suspects (score over 0.5)", f"{summary['suspects']:,}" if "suspects" in summary else ""
    yield "decided by people", f"{summary['decided']:,}" if summary.get("decided") else ""
    # Where the VLM was never needed, a share of none would look like a fault.
    unasked = () if summary.get("calls") or summary.get("verified_share") else ("verified_share",)
    yield from ((title, rate(summary, name)) for name, title in NAMES.items() if name not in unasked)
    by_round = summary["accuracy_by_round"] or ()
    yield "accuracy by round", " ".join(f"{x * 100:.1f}" for x in by_round) if regions and len(by_round) > 1 else ""
    moves = f"{summary.get('wrong_to_right')}, {summary.get('right_to_wrong')}"
    yield "wrong to right, right to wrong", moves if len(by_round) > 1 else ""
    yield "feedback F1 in round 0", rate(summary.get("feedback_round_0"), "f1")
    yield (
        "unparsed replies",
        f"{summary['unparsed_replies']:,} of {summary['replies']:,}" if summary.get("replies") else "",
    )
    yield "calls a region", f"{summary['calls'] / regions:.1f}" if regions and "calls" in summary else ""
    tokens = summary.get("input_tokens", 0) + summary.get("output_tokens", 0)
    yield "tokens a region", f"{tokens / regions:,.0f}" if tokens else ""
    yield "seconds a region", f"{summary['seconds'] / regions:.2f}" if regions and not summary["shares_rounds"] else ""
    yield "paired with the first run", f"{paired['regions']:,} regions" if paired else ""
    yield from ((f"difference: {title}", rate(paired, name, True)) for name, title in NAMES.items())
