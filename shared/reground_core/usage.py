"""What an answer cost."""

from pydantic import BaseModel, ConfigDict


class Usage(BaseModel):
    """Model calls, and tokens as a hosted model would bill them: a cached prompt counts in full."""

    model_config = ConfigDict(frozen=True)

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
        )
