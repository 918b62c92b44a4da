"""Against real servers, which these tests start. docs/models.md says how to install them."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from PIL import Image
from skimage import data

from reground import Grounder
from reground_core.hub import fetch_model
from reground_core.vlm import Sampling
from reground_core.vlm.remote.vllm import load_format
from reground_core.vocabulary import load_vocabulary
from tests.remote.servers import QUESTION, exact, picture_of, serving, vllm

pytestmark = pytest.mark.external
MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# vLLM ignores a field that it does not know, and its front end has no batch route, so its own classes check both.
CHECK_FIELDS = """
import json, sys
from vllm.entrypoints.openai.chat_completion.protocol import BatchChatCompletionRequest, ChatCompletionRequest
for body in json.load(sys.stdin):
    kind = BatchChatCompletionRequest if isinstance(body["messages"][0], list) else ChatCompletionRequest
    assert not kind.model_validate(body).model_extra
"""


@contextmanager
def started(*command, **environment):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)], env=os.environ | environment
    ) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, "the server has stopped"
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health").is_success:
                        break
                time.sleep(1)
            yield url
        finally:
            server.terminate()


async def test_vllm_renders_our_requests_to_the_tokens_of_the_transformers_back_end():
    programs = Path(os.environ["VLLM_VENV"], "bin")
    environment = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1"}
    chat, compared = load_format(MODEL, False), []
    one_tile = ["--mm-processor-kwargs", '{"do_image_splitting": false}']

    def render(body):
        rendered = httpx.post(f"{url}/v1/chat/completions/render", json=body, timeout=120)
        assert rendered.is_success, rendered.text
        ids, sampling = rendered.json()["token_ids"], rendered.json()["sampling_params"]
        assert sampling.get("logprob_token_ids") == body.get("logprob_token_ids")
        first, *later = (message["content"] for message in body["messages"])
        reply = later.pop() if len(later) % 2 else ""
        text, pictures = chat.text([first[1]["text"], *later], reply), [[picture_of(body["messages"])]]
        options = {"add_special_tokens": chat.adds_special_tokens(text), "do_image_splitting": False}
        compared.append(ids == chat.processor(text=[text], images=pictures, **options)["input_ids"][0])
        return ids

    prefilled = replace(QUESTION, prefill="In this image we can see a")
    names = ["car", "cart", "car door", "teddy bear", "고양이", "7 up", "<image>"]
    with started(programs / "vllm", "launch", "render", MODEL, *one_tile, **environment) as url:
        with serving(vllm(render)) as server:
            vlm = server.open("vllm", model=MODEL)
            reviewed = replace(prefilled, turns=("What is this?", "A cat.", "Are you sure?"))
            for prompt, texts in [(QUESTION, ["Yes", "No"]), (prefilled, names), (reviewed, names[:4])]:
                assert (await vlm.score(prompt, texts)).logprobs == pytest.approx(exact(chat, prompt, texts))
            await vlm.score(prefilled, load_vocabulary("coco").wordings.texts, beam=12)
            for prompt in (QUESTION, replace(QUESTION, prefill="\\id{1} \\class{")):
                assert len((await vlm.generate(prompt, Sampling(5, 0.9, 0.8, stop="}"))).texts) == 5
            assert server.bodies[-1]["continue_final_message"]
        settings = {"backend": "vllm", "vlm_url": url}
        assert await Grounder(MODEL, **settings).pipeline.agent.identify()
    print(f"{len(server.bodies)} requests, {len(compared)} conversations")
    assert all(compared)
    check = [programs / "python", "-c", CHECK_FIELDS]
    subprocess.run(check, input=json.dumps(server.bodies), text=True, env=os.environ | environment, check=True)


def test_regions_are_named_through_transformers_serve(tmp_path):
    # The server has no option for it, so image splitting is turned off in a copy of the model.
    for file in fetch_model(MODEL)[0].glob("*.*"):
        if file.name == "preprocessor_config.json":
            (tmp_path / file.name).write_text(json.dumps(json.loads(file.read_text()) | {"do_image_splitting": False}))
        else:
            (tmp_path / file.name).symlink_to(file)
    image = Image.new("RGB", (1051, 400))
    image.paste(Image.fromarray(data.chelsea()), (0, 0))
    image.paste(Image.fromarray(data.coffee()), (451, 0))
    boxes = [(0, 0, 451, 300), (451, 0, 1051, 400)]
    with started(Path(sys.executable).with_name("transformers"), "serve", str(tmp_path)) as url:
        grounder = Grounder(str(tmp_path), backend="openai", vlm_url=url)
        ranked = grounder.ground(image, boxes, ["dog", "cat", "bus", "coffee"], rounds=1)
        voted = grounder.ground(image, boxes[:1], ["dog", "cat"], method="one-shot", samples=3, temperature=0.2)
    print(ranked.model_dump_json(), voted.model_dump_json())
    assert [region.label for region in (*ranked.regions, *voted.regions)] == ["cat", "coffee", "cat"]
