"""The agent service."""

from contextlib import suppress

from reground_agent.scoring import Scorer
from reground_agent.writing import write
from reground_core.prompts import Prompts
from reground_core.protocols import Identity, Proposal, ProposeRequest
from reground_core.vlm import VLM, CannotScoreError


class Agent:
    def __init__(self, vlm: VLM, prompts: Prompts) -> None:
        self._vlm, self._prompts, self._scorer = vlm, prompts, Scorer(vlm, prompts)

    async def identify(self) -> Identity:
        return Identity(model=await self._vlm.identify(), prompts=self._prompts.hashes)

    async def warm_up(self) -> None:
        await self._vlm.warm_up()

    async def propose(self, request: ProposeRequest) -> list[Proposal]:
        """Scores where they are asked for and the model can give them; otherwise names in its own words."""
        if request.sentences:
            with suppress(CannotScoreError):
                return await self._scorer.score(request)
        return await write(self._vlm, self._prompts, request) if request.subjects else []
