"""What was kept, and what was filtered out and why."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

STAGES = ("captions", "phrases", "synonyms", "other related words")
EXAMPLES = 3


@dataclass
class Report:
    kept: Counter[str] = field(default_factory=Counter)
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By stage and reason."""
    examples: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    synonyms_by_source: Counter[str] = field(default_factory=Counter)
    pairs: int = 0

    def drop(self, stage: str, reason: str, example: str) -> None:
        self.dropped[stage, reason] += 1
        shown = self.examples[stage, reason]
        if len(shown) < EXAMPLES and example not in shown:
            shown.append(example)

    def __str__(self) -> str:
        lines = []
        for stage in STAGES:
            reasons = [(key, count) for key, count in self.dropped.most_common() if key[0] == stage]
            lines.append(f"{stage}: kept {self.kept[stage]} of {self.kept[stage] + sum(n for _, n in reasons)}")
            lines += [
                f"{count:8} {key[1]}, such as {', '.join(map(repr, self.examples[key]))}" for key, count in reasons
            ]
        sources = ", ".join(f"{count} from {source}" for source, count in self.synonyms_by_source.most_common())
        return "\n".join([*lines, f"synonyms kept: {sources or 'none'}", f"pairs: {self.pairs}"])
