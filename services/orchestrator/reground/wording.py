"""Numbers and lists in sentences."""

from collections.abc import Mapping

LISTED = 5


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tallied(counts: Mapping[str, int]) -> str:
    """`cat (12), dog (3)`, and no more than the first few."""
    listed = ", ".join(f"{name} ({count:,})" for name, count in list(counts.items())[:LISTED])
    return listed + (" and others" if len(counts) > LISTED else "")
