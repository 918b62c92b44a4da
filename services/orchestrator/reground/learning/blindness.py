"""Signs, from answers alone, that the models do not know a domain."""

from collections import Counter
from collections.abc import Sequence

from reground.results import RegionResult

FEWEST, SAMPLE = 40, 60
COLLAPSED, DISPUTED = 0.9, 0.6
SURE, FEWEST_SURE = 0.9, 0.05
ADVICE = "Decide a few regions of each class in review, or give a few with --examples."


def blindness(results: Sequence[RegionResult]) -> str | None:
    """A warning for the user, if the results of regions from many pictures call for one."""
    results = [result for result in results if result.label]
    if len(results) < FEWEST:
        return None
    [(label, count)] = Counter(result.label for result in results).most_common(1)
    if count >= COLLAPSED * len(results):
        return (
            f"{count} of {len(results)} answers are {label!r}, so the models may not tell these classes apart. {ADVICE}"
        )
    sure = sum(result.confidence >= SURE for result in results)
    if sure < FEWEST_SURE * len(results):
        return f"The models are sure of {sure} of {len(results)} answers, so they may not know these classes. {ADVICE}"
    checked = [result for result in results if any(turn.checks for turn in result.rounds)]
    disputed = sum(not result.approved or result.rounds[0].label != result.label for result in checked)
    if len(checked) >= FEWEST and disputed >= DISPUTED * len(checked):
        return f"The models dispute {disputed} of {len(checked)} answers, so they may not know these classes. {ADVICE}"
    return None
