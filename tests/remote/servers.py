"""Mock model servers on loopback."""

import base64
import io
import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image

from reground_core.images import Photo
from reground_core.settings import Settings
from reground_core.views import View
from reground_core.vlm import Prompt
from reground_core.vlm.remote import open_remote
from tests.fakes import COLOURS, stripes

VIEW = View(Photo(stripes()), "photo")
QUESTION = Prompt(VIEW, ("What is this?",))
NOW = {"retry-after-ms": "1"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        self.server.bodies.append(body)
        self.server.headers.append(self.headers)
        answer = self.server.answer(self.path, body)
        status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`answer(path, body)` gives the JSON of a 200, or a status, JSON and headers."""

    request_queue_size = 64

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.bodies, self.headers = answer, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def open(self, backend="openai", adapter=None, model="m", **given):
        settings = Settings(model=model, backend=backend, vlm_url=self.url, **given)
        return open_remote(settings.spec("agent"), settings, adapter)


@contextmanager
def serving(answer):
    with Server(answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def completion(*texts, top=None, finish="stop", prompt_tokens=10):
    choices = [{"index": i, "message": {"content": text}, "finish_reason": finish} for i, text in enumerate(texts)]
    for choice, listed in zip(choices, top or [], strict=False):
        tokens = [{"token": token, "logprob": logprob} for token, logprob in listed.items()]
        choice["logprobs"] = {"content": [{**tokens[0], "top_logprobs": tokens}]}
    return {"choices": choices, "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": len(texts)}}


def refusal(status, message, param=None, headers=None):
    return status, {"error": {"message": message, "param": param}}, headers or {}


def picture_of(messages):
    return Image.open(io.BytesIO(base64.b64decode(messages[0]["content"][0]["image_url"]["url"].partition(",")[2])))


def colour_namer(path, body):
    """It sees the middle of the picture, and ignores `n`, `logprobs` and a prefill."""
    if body is None:
        return {"data": [{"id": "m"}]}
    picture, question = picture_of(body["messages"]), body["messages"][0]["content"][1]["text"]
    pixel = np.array(picture.getpixel((picture.width // 2, picture.height // 2)))
    colour = min(COLOURS, key=lambda name: np.abs(pixel - COLOURS[name]).sum())
    if question.startswith("Is "):
        return completion("Yes." if colour in question else "No.")
    return completion(f"\\class{{{colour}}}" if "\\class" in question else f"{colour.title()}.")


def logprob(ids, token):
    """A made-up model. Each of the last tokens matters, so that a wrong prefill shows."""
    return -(zlib.crc32(repr((tuple(ids[-8:]), token)).encode()) % 1000) / 200 - 0.01


def exact(chat, prompt, continuations):
    """What the made-up model gives each continuation, with no trie."""
    start = len(chat.tokenizer(chat.text(prompt.turns, prompt.prefill), add_special_tokens=False).input_ids)
    texts = [chat.text(prompt.turns, f"{prompt.prefill} {text}".strip()) for text in continuations]
    rows = chat.tokenizer(texts, add_special_tokens=False).input_ids
    return [sum(logprob(row[:at], row[at]) for at in range(start, len(row))) for row in rows]


def vllm(render):
    """vLLM's answers for the made-up model. `render(body)` gives the token ids of one conversation."""

    def answer(path, body):
        if body is None:
            return {"data": [{"id": "m"}, {"id": "selfeq"}]}
        chosen, batch = body.get("logprob_token_ids", []), path.endswith("/batch")
        if len(chosen) > 128 or (body.get("n", 1) > 1 and not body["temperature"]):
            return refusal(400, "too many tokens, or greedy samples")
        rows = [render(body | {"messages": one}) for one in (body["messages"] if batch else [body["messages"]])]
        top = [{f"token_id:{token}": logprob(ids, token) for token in (0, *chosen)} for ids in rows]
        texts = [f" sample {body.get('seed', 0) + i}" for i in range(body.get("n", len(rows)))]
        result = completion(*texts, top=chosen and top, prompt_tokens=sum(map(len, rows)))
        if body.get("return_token_ids") and not batch:
            result["prompt_token_ids"] = rows[0]
        if "prompt_logprobs" in body:
            later = [{token: {"logprob": logprob(rows[0][:at], token)}} for at, token in enumerate(rows[0]) if at]
            result["prompt_logprobs"] = [None, *later]
        return result

    return answer
