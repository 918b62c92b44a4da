"""`reground paraphrase`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reground.cli.options import MODELS, with_settings

DEFAULT_LLM = "HuggingFaceTB/SmolLM2-360M-Instruct"

app = typer.Typer()


@app.command()
@with_settings({name: MODELS[name] for name in ("device", "trust_remote_code")})
def paraphrase(
    given: dict[str, Any],
    captions: Annotated[Path, typer.Argument(help="COCO captions, Visual Genome region descriptions, or JSONL.")],
    out: Annotated[Path, typer.Option(help="The JSONL file to write. Run the same command again to resume.")],
    images: Annotated[Path | None, typer.Option(help="The image folder, if it is not in a usual place.")] = None,
    llm: Annotated[
        str, typer.Option(envvar="REGROUND_LLM", help="A Hugging Face model, a folder, or a name at --llm-url.")
    ] = DEFAULT_LLM,
    llm_url: Annotated[
        str | None,
        typer.Option(envvar="REGROUND_LLM_URL", help="An OpenAI-compatible server. Its key: REGROUND_LLM_API_KEY."),
    ] = None,
    wordnet: Annotated[Path, typer.Option(envvar="REGROUND_WORDNET", help="WordNet's dict folder.")] = Path(
        "/usr/share/wordnet"
    ),
    batch: Annotated[int, typer.Option(min=1, help="Questions asked, and saved, at a time.")] = 32,
) -> None:
    """Write pairs of equivalent phrases for `reground train`."""
    import asyncio
    import os

    from rich.console import Console
    from rich.progress import Progress

    from reground_core.settings import ModelSpec, Settings
    from reground_mapper.sentences import Sentences
    from reground_trainer.paraphrase import pipeline
    from reground_trainer.paraphrase.replies import LLM, Replies
    from reground_trainer.paraphrase.tasks import PHRASES, Task
    from reground_trainer.paraphrase.wordnet import WordNet

    settings, dictionary = Settings.load(**given), WordNet(wordnet)
    model: LLM
    if llm_url:
        from reground_trainer.paraphrase.remote import RemoteLLM

        key = os.environ.get("REGROUND_LLM_API_KEY") or None
        model = RemoteLLM(ModelSpec(model=llm, backend="openai", url=llm_url, api_key=key), settings)
    else:
        from reground_trainer.paraphrase.local import LocalLLM

        model = LocalLLM(llm, settings)
    with Progress(console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("Reading", total=None)

        def show(task: Task, done: int, total: int) -> None:
            progress.update(bar, description="Captions" if task is PHRASES else "Nouns", completed=done, total=total)

        replies = Replies(model, Path(f"{out}.replies"), batch, show)
        embed = Sentences(settings.mapper_model, settings.device).embed
        report = asyncio.run(pipeline.paraphrase(captions, images, out, replies, dictionary, embed))
    typer.echo(f"{report}\nwrote {out}")
