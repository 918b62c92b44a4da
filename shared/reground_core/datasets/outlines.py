"""A mask as one outline, for formats that have neither bitmaps nor parts."""

from collections.abc import Sequence

import numpy as np

from reground_core.regions import Shape

# How far, in pixels, an outline may stray from the mask's edge to save points.
TOLERANCE = 0.5


def traced(shape: Shape) -> list[np.ndarray]:
    """The (n, 2) points of each edge of the mask, those of its holes too."""
    from skimage.measure import approximate_polygon, find_contours

    parts = []
    for edge in find_contours(np.pad(shape.mask(), 1), 0.5, fully_connected="high"):
        fewer = approximate_polygon(edge, TOLERANCE)
        # Contours count from the middle of the padding's first pixel.
        parts.append((fewer if len(fewer) > 3 else edge)[:-1, ::-1] - 0.5 + shape.box_xyxy[:2])
    return parts


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Each part is reached from the nearest point of the largest and left the same way, which encloses nothing."""
    main, *others = sorted(parts, key=len, reverse=True)
    if not others:
        return main
    from scipy.spatial import KDTree

    tree, detours = KDTree(main), [[point[None]] for point in main]
    for part in others:
        distances, nearest = tree.query(part)
        start = int(distances.argmin())
        detours[nearest[start]] += [part[start:], part[: start + 1], main[nearest[start], None]]
    return np.concatenate([piece for detour in detours for piece in detour])
