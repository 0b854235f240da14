"""The domain and the boundary that a stack of images implies."""

from collections.abc import Mapping
from typing import Any

from fempde.domain.boxes import SIDES
from fempde.domain.domain import Domain
from fempde.inputs.camera import Camera


def domain_in(camera: Camera, **pinned: Any) -> Domain:
    """The outline of the camera's mask, or else its whole frame."""
    if camera.mask is None:
        return Domain.box(camera.bounds, **pinned)
    return Domain.from_mask(camera.mask, camera.pixel_size, camera.origin, **pinned)


def open_at_the_frame(domain: Domain, boundary: Any) -> Any:
    """The sample goes on past the frame, so u is inferred there unless `boundary` says more."""
    if domain.outline is None:
        if boundary is None:
            return "data"
        frame = [side for ends in SIDES[: domain.dimension] for side in ends]
    else:
        frame = [curve.name for curve in domain.outline.loops[0] if curve.name == "frame"]
    if boundary is None or isinstance(boundary, Mapping):
        return dict.fromkeys(frame, "data") | dict(boundary or {}) or "no-flux"
    return boundary
