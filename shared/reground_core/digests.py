"""Short hashes that name prompts, profiles and questions in stored evidence."""

import hashlib

from pydantic_core import to_json


def digest(*values: object) -> str:
    return hashlib.sha256(to_json(values)).hexdigest()[:12]
