"""The training loop."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from filelock import FileLock, Timeout

from reground_core.errors import InputError, ModelError
from reground_core.hardware import placement
from reground_core.hub import fetch_model
from reground_core.prompts import Prompts
from reground_core.settings import Settings
from reground_trainer import output
from reground_trainer.examples import Example, Examples
from reground_trainer.objective import mixed, step_terms
from reground_trainer.recipe import Recipe
from reground_trainer.weights import Student, unfreeze

CHECKPOINT_SECONDS = 120


@dataclass(frozen=True)
class Outcome:
    finished: bool
    is_main: bool
    """Whether this is the process that writes the folder and speaks for the others."""


def train(
    pairs: Path,
    out: Path,
    settings: Settings,
    recipe: Recipe,
    stop: Callable[[], bool] = lambda: False,
    report: Callable[[output.Row], None] = lambda row: None,
) -> Outcome:
    """Train into `out`, from its checkpoint if it has one. Once `stop` says so, save a checkpoint and return."""
    if not recipe.paraphrases and recipe.objective != "base":
        raise InputError("SelfEQ compares paraphrases: --no-paraphrases goes with --objective base")
    examples, name = Examples(pairs, recipe), settings.spec("verifier").model
    device, dtype = placement(settings.device, settings.dtype)
    accelerator = Accelerator(cpu=device == "cpu")
    # Float16 would round the maps' small gradients to 0. Weights that are trained stay in float32.
    half = dtype == torch.bfloat16
    placed = {
        "device": str(accelerator.device) if accelerator.num_processes > 1 and device != "cpu" else device,
        "dtype": "bfloat16" if half and not recipe.full else "float32",
    }
    student = unfreeze(name, settings.model_copy(update=placed), recipe)
    setup = recipe.model_dump() | {
        "model": fetch_model(name)[1],
        "pairs": hashlib.sha256(pairs.read_bytes()).hexdigest()[:16],
        "layers": ",".join(map(str, student.layers)),
        "question": " ".join(Prompts(settings.prompts).render("locate", phrase="PHRASE")).strip(),
        "processes": accelerator.num_processes,
    }
    main = accelerator.is_main_process
    with ExitStack() as held:
        if main:
            out.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(out / ".lock", blocking=False))
            except Timeout:
                raise InputError(f"another run is training into {out}") from None
        if broadcast_object_list([main and output.claim(out, setup)])[0]:
            return Outcome(True, main)
        weights = {path: weight for path, weight in student.matcher.model.named_parameters() if weight.requires_grad}
        optimizer = torch.optim.AdamW(weights.values(), fused=True)
        history = output.load_checkpoint(out, student.stored(weights), optimizer)
        saved_at, stopping = time.monotonic(), False
        while len(history) < recipe.steps and not stopping:
            step, started = len(history), time.monotonic()
            first = (step * accelerator.num_processes + accelerator.process_index) * recipe.batch
            batch = [examples[first + index] for index in range(recipe.batch)]
            row = _backward(accelerator, student, batch, recipe, step, half and recipe.full)
            _update(accelerator, optimizer, recipe.rate(step))
            student.lead(recipe.steps)
            seconds = time.monotonic() - started + (history[-1]["seconds"] if history else 0)
            history.append({"step": step + 1, "seconds": seconds, **row})
            stopping = bool(accelerator.reduce(torch.tensor(float(stop()), device=accelerator.device)))
            if main:
                if stopping or len(history) == recipe.steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    output.save_checkpoint(out, student.stored(weights), optimizer, history)
                    saved_at = time.monotonic()
                report(history[-1])
        finished = len(history) == recipe.steps
        if main and finished:
            student.save(out)
            output.record(out, setup, finished=True)
            (out / output.CHECKPOINT).unlink()
    accelerator.wait_for_everyone()
    return Outcome(finished, main)


def _backward(
    accelerator: Accelerator,
    student: Student,
    batch: Sequence[Example],
    recipe: Recipe,
    step: int,
    autocast: bool,
) -> dict[str, float]:
    """Add up the batch's gradients, and give its losses."""
    row = {"base_share": recipe.base_share(step), "loss": 0.0}
    parts = step_terms(student, batch, recipe)
    while True:
        with torch.autocast(student.matcher.model.device.type, torch.bfloat16, enabled=autocast):
            terms = next(parts, None)
        if terms is None:
            return row
        loss = mixed(terms, row["base_share"])
        accelerator.backward(loss)
        for name, term in (terms | {"loss": loss}).items():
            row[name] = row.get(name, 0.0) + term.item()


def _update(accelerator: Accelerator, optimizer: torch.optim.Optimizer, rate: float) -> None:
    [group] = optimizer.param_groups
    if accelerator.num_processes > 1:
        # By hand: DistributedDataParallel wants one forward call for each backward pass, and no second order.
        for weight in group["params"]:
            weight.grad = accelerator.reduce(torch.zeros_like(weight) if weight.grad is None else weight.grad, "mean")
    if not math.isfinite(torch.nn.utils.clip_grad_norm_(group["params"], 1.0)):
        raise ModelError("the gradients are no longer finite: start again with a lower --learning-rate")
    group["lr"] = rate
    optimizer.step()
    optimizer.zero_grad()
