"""`ground`, `find`, `locate` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reground.cli.options import LOCATE, METHOD, MODELS, RESEARCH, SERVER, refuse_with_server, with_settings

if TYPE_CHECKING:
    from reground.interface import Interface

app = typer.Typer()

ImageArgument = Annotated[Path, typer.Argument(help="The image file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print what the REST API answers.")]
ClassesOption = Annotated[
    str | None,
    typer.Option(envvar="REGROUND_CLASSES", help="coco, coco-things, ade20k, a file, or a comma-separated list."),
]
ExamplesOption = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="Learn from a labelled dataset, a folder for each class, or a reviewed run."),
]
ORDER = "reground.order"


class _KeepsOrder(typer.core.TyperCommand):
    """Results follow the order in which regions were typed, even across --box, --polygon and --mask."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[ORDER] = [parameter.name for parameter in self.make_parser(ctx).parse_args(list(args))[2]]
        return super().parse_args(ctx, args)


@app.command(cls=_KeepsOrder)
@with_settings(METHOD, MODELS, SERVER, RESEARCH)
def ground(
    given: dict[str, Any],
    context: typer.Context,
    image: ImageArgument,
    box: Annotated[list[str] | None, typer.Option(metavar="X1,Y1,X2,Y2", help="A box, in pixels.")] = None,
    polygon: Annotated[list[str] | None, typer.Option(metavar="X,Y,...", help="A polygon, in pixels.")] = None,
    mask: Annotated[list[Path] | None, typer.Option(metavar="PNG", help="A mask of the image's size.")] = None,
    classes: ClassesOption = None,
    examples: ExamplesOption = None,
    as_json: AsJson = False,
    out: Annotated[Path | None, typer.Option(help="Save a picture of the named regions.")] = None,
) -> None:
    """Name regions of an image, and verify each name. Without --classes or --examples the names are free text."""
    from reground import pictures
    from reground.cli.tables import print_classes, print_grounding
    from reground_core.errors import InputError
    from reground_core.images import load_photo
    from reground_core.regions import Region
    from reground_core.vocabulary import load_vocabulary

    typed = {
        "box": (Region(box_xyxy=_numbers(text)) for text in box or ()),
        "polygon": (Region(polygon=_numbers(text)) for text in polygon or ()),
        "mask": (Region.from_mask(path) for path in mask or ()),
    }
    regions = [next(typed[name]) for name in context.meta[ORDER] if name in typed]
    if not regions:
        raise InputError("give at least one region with --box, --polygon or --mask")
    pictures.check_destination(out, [image, *(mask or ())])
    photo = load_photo(image)
    vocabulary = None if classes is None else load_vocabulary(classes)
    if vocabulary and not as_json:
        print_classes(vocabulary)
    interface, options = connect(given)
    grounding = interface.ground(photo, regions, vocabulary, examples, **options)
    if as_json:
        typer.echo(grounding.model_dump_json(indent=2))
    else:
        print_grounding(grounding)
    if out:
        pictures.save(pictures.annotate(pictures.shrunk(photo), photo.size_wh, regions, grounding.regions), out)
    if all(region.status == "failed" for region in grounding.regions):
        raise InputError(f"no region could be named: {grounding.regions[0].error}")


@app.command()
@with_settings(METHOD, MODELS, SERVER)
def find(
    given: dict[str, Any],
    image: ImageArgument,
    classes: ClassesOption = None,
    examples: ExamplesOption = None,
    boxes_only: Annotated[bool, typer.Option("--boxes-only", help="Draw no masks, which is quicker.")] = False,
    min_score: Annotated[float | None, typer.Option(help="How likely an object has to be (0.3).")] = None,
    as_json: AsJson = False,
    out: Annotated[Path | None, typer.Option(help="Save a picture of what was found.")] = None,
) -> None:
    """Find the objects in an image, and name each. --examples teach what an object is."""
    from reground import pictures
    from reground.cli.tables import print_classes, print_findings
    from reground_core.images import load_photo
    from reground_core.vocabulary import load_vocabulary

    pictures.check_destination(out, [image])
    photo, vocabulary = load_photo(image), None if classes is None else load_vocabulary(classes)
    if vocabulary and not as_json:
        print_classes(vocabulary)
    interface, options = connect(given)
    options |= {"boxes_only": boxes_only} | ({} if min_score is None else {"min_score": min_score})
    findings = interface.find(photo, vocabulary, examples, **options)
    if as_json:
        typer.echo(findings.model_dump_json(indent=2))
    else:
        print_findings(findings)
    if out:
        pictures.save(findings.draw(), out)


@app.command()
@with_settings(MODELS, LOCATE, SERVER)
def locate(
    given: dict[str, Any],
    image: ImageArgument,
    phrases: Annotated[list[str], typer.Argument(metavar="PHRASE...", help="Quote a phrase of several words.")],
    as_json: AsJson = False,
    out: Annotated[Path | None, typer.Option(help="Save a picture of the heat maps.")] = None,
) -> None:
    """Find where a phrase is in an image."""
    from pydantic_core import to_json

    from reground import pictures
    from reground.cli.tables import print_locations
    from reground_core.images import load_photo

    pictures.check_destination(out, [image])
    photo = load_photo(image)
    locations = connect(given)[0].locate(photo, phrases)
    if as_json:
        typer.echo(to_json(locations[0] if len(phrases) == 1 else locations))
    else:
        print_locations(locations)
    if out:
        pictures.save(pictures.heat_maps(photo, locations), out)


@app.command()
@with_settings(METHOD, MODELS, SERVER)
def demo(
    given: dict[str, Any],
    out: Annotated[Path | None, typer.Option(help="Save a picture of each photograph in this folder.")] = None,
) -> None:
    """Learn four textures from a few decisions, and then name regions of four photographs."""
    import tempfile

    from reground import pictures
    from reground.cli.tables import print_grounding
    from reground.demo.photographs import CLASSES, photographs
    from reground.demo.textures import learning_loop
    from reground.grounder import Grounder

    if out:
        out.mkdir(parents=True, exist_ok=True)
        for name, _, _ in photographs():
            pictures.check_destination(out / f"{name}.png")
    interface, options = connect(given)
    # A run is reviewed where its folder is, so a server only names the photographs.
    if isinstance(interface, Grounder):
        with tempfile.TemporaryDirectory() as folder:
            for line in learning_loop(interface, Path(folder)):
                typer.echo(line)
        typer.echo("\nEveryday things need no examples. A vision-language model checks each of these names:\n")
    for name, photo, regions in photographs():
        grounding = interface.ground(photo, regions, CLASSES, **options)
        print_grounding(grounding, title=name)
        if out:
            pictures.save(grounding.draw(), out / f"{name}.png")


def connect(given: dict[str, Any]) -> tuple[Interface, dict[str, Any]]:
    """A client if there is a server, else a grounder; and the method's options."""
    from reground_core.settings import Settings

    settings = Settings.load(**given)
    if settings.server is None:
        from reground.grounder import Grounder

        return Grounder(**given), {}
    refuse_with_server(given)
    from reground.client import Client

    return Client(settings.server, settings.key), settings.chosen()


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[]() ").replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a list of numbers, such as 10,20,200,240") from None
