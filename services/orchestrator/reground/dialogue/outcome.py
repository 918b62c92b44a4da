"""From the end of a region's dialogue to its result."""

from reground.dialogue.rules import Rule, confidence
from reground.dialogue.state import RegionState
from reground.results import Alternative, RegionResult, Status
from reground_core.vocabulary import Vocabulary

ALTERNATIVES = 4
QUOTED_CHARACTERS = 80


def outcome(region: RegionState, rule: Rule, vocabulary: Vocabulary | None, threshold: float) -> RegionResult:
    answer, box_xyxy = region.answer, region.shape.box_xyxy
    if (cause := _failure(region)) or answer is None:
        return RegionResult(status="failed", error=cause, rounds=region.rounds, box_xyxy=box_xyxy)
    others = sorted((item for item in rule.beliefs(region) if item[0] is not answer), key=lambda item: -item[1])
    sure = confidence(rule, region, answer)
    status: Status = "no_match" if rule.is_no_match(region) else "unsure"
    return RegionResult(
        label=answer.label,
        category=answer.category,
        class_id=vocabulary[answer.category].id if vocabulary and answer.category is not None else None,
        status="verified" if answer.accepted and sure >= threshold else status,
        confidence=sure,
        alternatives=[
            Alternative(label=other.label, category=other.category, confidence=belief)
            for other, belief in others[:ALTERNATIVES]
        ],
        rounds=region.rounds,
        box_xyxy=box_xyxy,
        doubt=None if region.given is None else 1 - confidence(rule, region, region.candidates[region.given]),
        note=region.shape.note,
    )


def _failure(region: RegionState) -> str | None:
    """A model that was asked and never gave anything of use fails the region: its silence is not agreement."""
    if region.declined:
        return region.declined
    replies = [reply for round in region.rounds for reply in round.replies]
    if replies and not any(replies):
        return "the agent's replies were empty"
    if region.unusable_verdict is not None and all(name.logit is None for name in region.candidates.values()):
        quoted = region.unusable_verdict[:QUOTED_CHARACTERS]
        return f"the verifier said neither yes nor no: {quoted!r}" if quoted else "the verifier's replies were empty"
    if region.answer is None and replies:
        return f"no reply of the agent held a name: {max(replies, key=len)[:QUOTED_CHARACTERS]!r}"
    return "no model was asked about this region" if region.answer is None else None
