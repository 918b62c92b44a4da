"""What models have said about one region. It is asked for once, and answers are worked out from it."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import JsonValue


@dataclass
class Evidence:
    """Each key names the model, the prompt and the question, so evidence of any age can lie side by side."""

    said: dict[str, JsonValue] = field(default_factory=dict)
    """The agent's scores and replies, and the verifier's verdicts."""
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    """Unit vectors in float16, by the identity of the feature."""
