"""The agent service."""

from contextlib import suppress

from reground_agent.asking import ask
from reground_agent.ranking import Ranker
from reground_core.prompts import Prompts
from reground_core.protocols import Identity, Proposal, ProposeRequest
from reground_core.vlm import VLM, CannotScoreError


class Agent:
    def __init__(self, vlm: VLM, prompts: Prompts) -> None:
        self._vlm, self._prompts, self._ranker = vlm, prompts, Ranker(vlm, prompts)

    async def identify(self) -> Identity:
        return Identity(model=await self._vlm.identify(), prompts=self._prompts.key)

    async def propose(self, request: ProposeRequest) -> list[Proposal]:
        """A ranking where there are classes and the model can score them; otherwise names in its own words."""
        if request.asking.base == "ranking" and request.vocabulary is not None:
            with suppress(CannotScoreError):
                return await self._ranker.rank(request, request.vocabulary)
        return await ask(self._vlm, self._prompts, request) if request.subjects else []
