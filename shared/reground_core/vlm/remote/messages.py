"""A prompt as chat messages."""

import asyncio
import base64
import io
import threading
from collections.abc import Callable
from typing import Any

from cachetools import LRUCache, cached

from reground_core.views import View
from reground_core.vlm import Prompt

CACHED_BYTES = 64_000_000
Messages = list[dict[str, Any]]


async def messages(prompt: Prompt, defuse: Callable[[str], str]) -> Messages:
    """Without the prefill. `defuse` keeps users' text from becoming control tokens."""
    picture = {"type": "image_url", "image_url": {"url": await asyncio.to_thread(_data_url, prompt.view)}}
    first, *later = map(defuse, prompt.turns)
    return [
        {"role": "user", "content": [picture, {"type": "text", "text": first}]},
        *({"role": ("assistant", "user")[index % 2], "content": turn} for index, turn in enumerate(later)),
    ]


@cached(LRUCache(CACHED_BYTES, getsizeof=len), key=lambda view: view.key, condition=threading.Condition())
def _data_url(view: View) -> str:
    """JPEG, since a view is sent many times; with full colour resolution, for thin red circles and small marks."""
    file = io.BytesIO()
    view.render().save(file, "JPEG", quality=95, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
