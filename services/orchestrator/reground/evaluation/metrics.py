"""The figures of a run. Rates are fractions, and failures stay in the denominator."""

from collections import Counter
from typing import Any

import numpy as np

from reground.evaluation.bootstrap import Bootstrap, Estimate
from reground.evaluation.table import NONE, Table
from reground.runs.suspicion import SUSPECT

# COCO's sizes, by area in pixels.
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
CONFIDENCE_BINS = 10
CURVE_POINTS = 50
CONFUSIONS = 20
ANSWERS = 200
PAIRED = (
    *("accuracy", "macro_accuracy", "gain", "verified_share", "verified_precision"),
    *("self_consistency", "equivalent_correlation", "different_correlation"),
)


def measure(table: Table) -> dict[str, Any]:
    """Each estimate is a number, with `NAME_interval` beside it."""
    draws = Bootstrap(table["index"])
    figures = _plain(estimates(table, draws))
    if not table.settings.is_experiment:
        return figures | ({"answers": _answers(table)} if table.settings.kind == "label" else {})
    right, area = table["right"], table["area"]
    figures["by_size"] = {
        name: _part(draws, right, (area >= low) & (area < high)) for name, (low, high) in SIZES.items()
    }
    if table.settings.kind == "pointing":
        return figures | {f"{name}_pairs": int(table[f"{name} pairs"].sum()) for name in ("equivalent", "different")}
    by_round = [draws.share(table[f"right {round}"]) for round in range(table.rounds + 1)]
    calls = np.cumsum([table[f"calls {round}"].sum() for round in range(table.rounds + 1)])
    first, truth = table["right 0"], table["given"]
    classes = table.settings.vocabulary.categories if table.settings.vocabulary else ()
    things = {
        name: [i for i, item in enumerate(classes) if item.thing is (name == "thing")] for name in ("thing", "stuff")
    }
    return figures | {
        "accuracy_by_round": [estimate.value for estimate in by_round],
        "accuracy_by_round_interval": [estimate.interval for estimate in by_round],
        "macro_accuracy_by_round": [
            draws.macro(table[f"right {round}"], truth).value for round in range(table.rounds + 1)
        ],
        "calls_per_region_by_round": (calls / max(len(table), 1)).tolist(),
        "wrong_to_right": int((right > first).sum()),
        "right_to_wrong": int((right < first).sum()),
        "feedback": _feedback(table, draws, ""),
        "feedback_round_0": _feedback(table, draws, "first "),
        "precision_by_coverage": _curve(table["confidence"], right),
        "by_thing": {name: _part(draws, right, np.isin(truth, places)) for name, places in things.items()},
        "by_class": _by_class(table, draws),
        "confusions": confusions(table),
    }


def estimates(table: Table, draws: Bootstrap) -> dict[str, Estimate]:
    right = table["right"]
    if table.settings.kind == "pointing":
        same, other = (draws.ratio(table[name], table[f"{name} pairs"]) for name in ("equivalent", "different"))
        return {
            "accuracy": draws.share(right),
            "centre_accuracy": draws.share(table["centre"]),
            "gain_over_centre": draws.mean(right - table["centre"]),
            "self_consistency": same - other,
            "equivalent_correlation": same,
            "different_correlation": other,
        }
    found = {"verified_share": draws.share(table["verified"])}
    if table.settings.kind == "audit":
        found["agreement"] = draws.share(right, table["listed"])
    if table.settings.kind != "evaluate":
        return found
    bins = (table["confidence"] * CONFIDENCE_BINS).astype(int).clip(0, CONFIDENCE_BINS - 1)
    gaps = np.abs(draws.totals(right - table["confidence"], bins)).sum(1)
    return {
        "accuracy": draws.share(right),
        "macro_accuracy": draws.macro(right, table["given"]),
        "gain": draws.mean(right - table["right 0"]),
        **found,
        "verified_precision": draws.share(right, table["verified"]),
        "calibration_error": Estimate(gaps / draws.total(np.ones(len(table))).clip(1)),
    }


def compare(first: Table, second: Table) -> dict[str, Any] | None:
    """`second` less `first` on the regions that they share, with paired intervals; None if they share none."""
    kinds = [(table.settings.kind, table.annotations) for table in (first, second)]
    rows = {key: row for row, key in enumerate(first.keys())}
    shared = np.array([(rows[key], row) for row, key in enumerate(second.keys()) if key in rows])
    if kinds[0] != kinds[1] or first.settings.kind == "finding" or not len(shared):
        return None
    first, second = first.take(shared[:, 0]), second.take(shared[:, 1])
    draws = Bootstrap(first["index"])
    before, after = estimates(first, draws), estimates(second, draws)
    return {"regions": len(shared)} | _plain({name: after[name] - before[name] for name in PAIRED if name in before})


def confusions(table: Table) -> list[dict[str, Any]]:
    given, answer = table["given"], table["answer"]
    wrong = (given != answer) & (given != NONE) & (answer != NONE)
    if table.settings.kind == "audit":
        wrong &= table["doubt"] > SUSPECT
    counts = Counter(zip(given[wrong].tolist(), answer[wrong].tolist(), strict=True))
    return [
        {"given": table.names[one], "answer": table.names[other], "regions": count}
        for (one, other), count in counts.most_common(CONFUSIONS)
    ]


def precision_curve(confidence: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct confidence from the highest down, the answers that reach it, and how many of those are right."""
    order = np.argsort(-confidence, kind="stable")
    last = np.flatnonzero(np.diff(confidence[order], append=-1))
    return confidence[order][last], last + 1, right[order].cumsum()[last]


def _curve(confidence: np.ndarray, right: np.ndarray) -> list[dict[str, float]]:
    thresholds, kept, hits = precision_curve(confidence, right)
    steps = np.linspace(0, len(right), CURVE_POINTS + 1)[1:]
    shown = np.unique(np.searchsorted(kept, steps[steps > 0]))
    return [
        {
            "threshold": float(thresholds[i]),
            "coverage": float(kept[i] / len(right)),
            "precision": float(hits[i] / kept[i]),
        }
        for i in shown
    ]


def _feedback(table: Table, draws: Bootstrap, prefix: str) -> dict[str, Any] | None:
    """The positive class is "the answer is right"."""
    tp, fp, fn, tn = (table[prefix + cell] for cell in ("tp", "fp", "fn", "tn"))
    judged = tp + fp + fn + tn
    scores = {
        "f1": draws.ratio(2 * tp, 2 * tp + fp + fn),
        "precision": draws.ratio(tp, tp + fp),
        "recall": draws.ratio(tp, tp + fn),
        "accuracy": draws.ratio(tp + tn, judged),
    }
    return {"verdicts": int(judged.sum())} | _plain(scores) if judged.any() else None


def _answers(table: Table) -> list[dict[str, Any]]:
    answers, verified = (
        Counter(column.tolist()) for column in (table["answer"], table["answer"][table["verified"] > 0])
    )
    del answers[NONE]
    return [
        {"name": table.names[place], "regions": count, "verified": verified[place]}
        for place, count in answers.most_common(ANSWERS)
    ]


def _by_class(table: Table, draws: Bootstrap) -> list[dict[str, Any]]:
    counts, shares = np.bincount(table["given"]), draws.shares(table["right"], table["given"])
    return [
        {"name": table.names[place], "regions": int(counts[place])} | _plain({"accuracy": shares[place]})
        for place in np.argsort(-counts, kind="stable")
        if counts[place]
    ]


def _part(draws: Bootstrap, right: np.ndarray, among: np.ndarray) -> dict[str, Any]:
    return {"regions": int(among.sum())} | _plain({"accuracy": draws.share(right, among)})


def _plain(found: dict[str, Estimate]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name, estimate in found.items():
        figures[name], figures[f"{name}_interval"] = estimate.value, estimate.interval
    return figures
