"""What locating and training need of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from reground_core.images import Photo

if TYPE_CHECKING:
    from reground_verifier.locate.gradcam import Trace


@dataclass(frozen=True)
class PreparedImage:
    """All that locating needs of an image, or of its tiles."""

    looks: Sequence[Any]
    """Each holds every window. A second one is at a shifted grid."""
    likenesses: Sequence[Any] = ()
    """Of each window's patches, where tokens merge several of them."""


class Matcher(Protocol):
    model: Any
    processor: Any
    blocks: Any
    """The layers in which text attends to the image."""

    def look(self, photo: Photo) -> Any:
        """All the work that no phrase changes. It has gradients where weights are being trained."""
        ...

    def prepare(self, photo: Photo) -> PreparedImage: ...

    def tiles(self, photo: Photo, across: int) -> PreparedImage | None:
        """None if the model's own grid is fine enough."""
        ...

    def trace(self, look: Any, phrases: Sequence[str], layers: Sequence[int]) -> Trace: ...
