"""Prompt templates: one Jinja file each, which a file of the same name in the user's folder replaces."""

from importlib import resources
from pathlib import Path
from typing import Any

from jinja2 import DictLoader, StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from reground_core.digests import digest
from reground_core.errors import InputError
from reground_core.files import read_text
from reground_core.methods import Base
from reground_core.views import ViewKind

REPLY = "--- reply ---"
"""What follows this line in a template is how the model's reply starts."""


def writing_templates(base: Base) -> tuple[str, ...]:
    """The templates that an agent may use to write a name."""
    return ("name", "revise", "review") if base in ("ranking", "cutout") else ("base", "markup", "revise", "review")


def question_template(view: ViewKind) -> str:
    """The verifier's question about a view."""
    return "present" if view in ("glance", "closeup", "cutout") else "verify"


class Prompts:
    def __init__(self, folder: Path | None = None) -> None:
        shipped = resources.files("reground_core") / "templates"
        sources = {file.name: file.read_text(encoding="utf-8") for file in shipped.iterdir()}
        if folder is not None:
            own = {file.name: read_text(file) for file in folder.glob("*.j2")}
            if not own or own.keys() - sources.keys():
                raise InputError(f"{folder} must hold one or more of these files only: {', '.join(sorted(sources))}")
            sources |= own
        self.hashes = {name.removesuffix(".j2"): digest(source) for name, source in sorted(sources.items())}
        # The template is split before it is filled, so that no class name can start the reply.
        halves = {
            (name.removesuffix(".j2") + suffix): half
            for name, source in sources.items()
            for suffix, half in zip(("", ":reply"), source.partition(REPLY)[::2], strict=True)
        }
        self._environment = SandboxedEnvironment(
            loader=DictLoader(halves), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )

    def render(self, template: str, /, **values: Any) -> tuple[str, str]:
        """The question, and the start of the reply."""
        try:
            question, reply = (self._environment.get_template(template + half) for half in ("", ":reply"))
            return question.render(values).strip(), reply.render(values).strip()
        except TemplateError as error:
            raise InputError(f"the prompt template {template}.j2 is wrong: {error}") from None
