"""`python -m tests.jobs.faulty ARGUMENTS`: as `tests.fakes`, with a model that misbehaves on marked images."""

import asyncio
import os
import signal
from pathlib import Path

from tests import fakes

HELD, FATAL, BUGGY = (255, 255, 255), (0, 0, 0), (1, 2, 3)


class FaultyVLM(fakes.FakeVLM):
    """It holds a `HELD` image for as long as the file `hold` exists, and says so in the file `holding`."""

    def __init__(self, folder):
        super().__init__(latency=0.005)
        self.hold, self.holding = folder / "hold", folder / "holding"

    async def _look(self, prompt):
        colour = await super()._look(prompt)
        mark = prompt.view.photo.pixels.getpixel((0, 0))
        if mark == FATAL:
            os.kill(os.getpid(), signal.SIGKILL)
        if mark == BUGGY:
            raise ZeroDivisionError("a secret of the server")
        if mark == HELD and self.hold.exists():
            self.holding.touch()
            while self.hold.exists():
                await asyncio.sleep(0.05)
        return colour


if __name__ == "__main__":
    from reground.cli import main

    fakes.install(setattr, FaultyVLM(Path(os.environ["REGROUND_DATA_DIR"])))
    main()
