"""The name in a reply. A reply with no name gives None, so that it is never mapped to a class by accident."""

import re

_CLASS = re.compile(r"\\?class\s*\{([^{}]*)(?:\}|$)")
_ID = re.compile(r"\\?id\s*\{\s*(\d{1,9})\s*\}")
_LISTED = re.compile(r"^\W*(\d{1,9})[\].:)*\s-]+(.+)$", re.MULTILINE)
_LEAD = re.compile(r"^(?:(?:it|this|that)(?: is|'s) )?(?:an? |the )?", re.IGNORECASE)
_NO_NAME = re.compile(
    # Denials, refusals, bare verdicts, and words of the prompt's own markup that a small model echoes.
    r"^no |\bnot\b|n't\b|sorry|^i (?:can|do|am)|^(?:an?|the|yes|no|none|unknown|nothing|n/a)$|your answer|[\\{}]"
    r"|^(?:(?:class|region|name|number|id|label|blank|answer|expert|x1|y1|x2|y2)\W*)+$",
    re.IGNORECASE,
)
LONGEST_NAME = 80


def parse_name(reply: str) -> str | None:
    """From a short answer in plain words."""
    first = re.split(r"\n|\.(?:\s|$)", reply.strip(), maxsplit=1)[0]
    name = _LEAD.sub("", first.strip(" \"'*`:.!")).strip(" \"'*`")
    is_name = any(map(str.isalpha, name)) and len(name) <= LONGEST_NAME and not _NO_NAME.search(name)
    return name.lower() if is_name else None


def parse_markup(reply: str, number: int, alone: bool) -> str | None:
    """From `\\id{2} ... \\class{name}`, or a numbered list. A region asked about `alone` needs no id."""
    parts = _ID.split(reply)
    own = [text for found, text in zip(parts[1::2], parts[2::2], strict=True) if int(found) == number]
    for text in [*own, parts[0]] if alone else own:
        if (match := _CLASS.search(text)) and (name := parse_name(match[1])):
            return name
    return next((parse_name(text) for found, text in _LISTED.findall(reply) if int(found) == number), None)
