"""Options that several commands share. Each is a setting, so it is also a `REGROUND_*` variable."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

Command = Callable[..., None]

MODELS: dict[str, tuple[type, str]] = {
    "model": (str, "A Hugging Face model, a folder, or the model's name at --vlm-url."),
    "agent_model": (str, "Another model for the agent."),
    "verifier_model": (str, "Another model for the verifier."),
    "adapter": (str, "A SelfEQ adapter for the verifier."),
    "backend": (str, "transformers (default), vllm or openai."),
    "vlm_url": (str, "The URL of the vllm or openai back end."),
    "prompts": (Path, "A folder of your own prompt templates."),
    "calibration": (Path, "A file from `reground calibrate`."),
    "device": (str, "cpu, cuda, cuda:1, ..."),
    "trust_remote_code": (bool, "Run a model's own code."),
}
METHOD: dict[str, tuple[type, str]] = {
    "method": (str, "ranked (default), paper, paper-som or one-shot."),
    "fast": (bool, "The contrastive model alone: no VLM, so nothing is verified."),
    "feedback": (str, "verifier, oracle, oracle-label, intrinsic or none."),
    "rounds": (int, "Most rounds after round 0."),
    "threshold": (float, "The confidence that `verified` takes."),
}
RESEARCH: dict[str, tuple[type, str]] = {
    "base": (str, "How round 0 shows the region: ranking, box, crop, cutout or som."),
    "feedback_as": (str, "How a rejection is put: plain, guided, circle or som."),
    "verifier_view": (str, "What the verifier sees: region, crop, cutout, circle or circle-crop."),
    "samples": (int, "Replies that vote."),
    "temperature": (float, "Of sampling."),
    "top_p": (float, "Of sampling."),
    "max_tokens": (int, "The longest reply."),
    "seed": (int, "Of sampling."),
    "som_alpha": (float, "Opacity of Set-of-Mark's tint."),
}
LOCATE: dict[str, tuple[type, str]] = {
    "locate_model": (str, "Another model to locate with, such as a BLIP matcher."),
    "locate_layers": (str, "The layers that make the heat map, from `reground choose-layers`."),
    "locate_tiles": (int, "Tiles across the image (1). 3 finds more small things, in several times as long."),
}
SERVER: dict[str, tuple[type, str]] = {"server": (str, "Send the work to the orchestrator at this URL.")}


def refuse_with_server(given: Iterable[str]) -> None:
    """A server would answer with its own models, whatever these options say."""
    from reground_core.errors import InputError

    if local := (MODELS | LOCATE).keys() & given:
        raise InputError(f"--{min(local).replace('_', '-')} is the server's to choose: leave it out with --server")


def with_settings(*groups: dict[str, tuple[type, str]]) -> Callable[[Command], Command]:
    """Give a command these options. Those that the user typed reach it in one dict, its `given` parameter."""
    options = {name: option for group in groups for name, option in group.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: value for name in options if (value := arguments.pop(name)) is not None}
            command(given=given, **arguments)

        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "given"]
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", help=text)],
            )
            for name, (kind, text) in options.items()
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return run

    return decorate
