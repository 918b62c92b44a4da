"""The parts of a server's answers that are read."""

from pydantic import BaseModel, Field

from reground_core.usage import Usage


class Token(BaseModel):
    token: str = ""
    logprob: float = Field(lt=1)
    top_logprobs: list[Token] | None = None


class Logprobs(BaseModel):
    content: list[Token] | None = None


class Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class Choice(BaseModel):
    index: int = 0
    message: Message = Message()
    finish_reason: str | None = None
    logprobs: Logprobs | None = None

    @property
    def text(self) -> str:
        return self.message.content or ""

    @property
    def first_tokens(self) -> list[Token]:
        """What the reply could have started with, as far as the server says."""
        return (self.logprobs.content[0].top_logprobs or []) if self.logprobs and self.logprobs.content else []


class Counts(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)
    usage: Counts | None = None
    prompt_token_ids: list[int] | None = None
    prompt_logprobs: list[dict[int, Token] | None] | None = None

    @property
    def cost(self) -> Usage:
        counts = self.usage or Counts()
        return Usage(calls=1, input_tokens=counts.prompt_tokens or 0, output_tokens=counts.completion_tokens or 0)


class Model(BaseModel):
    id: str


class Models(BaseModel):
    data: list[Model]
