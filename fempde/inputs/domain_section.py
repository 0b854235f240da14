"""The [domain] section, which a stack of images may stand in for."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator

from fempde.inputs import fields
from fempde.inputs.fields import Count, ExistingFile, Position
from fempde.inputs.stack_options import PixelSize
from fempde.inputs.toml_file import Section

_SHAPE_DIMENSIONS = {"disk": 2, "ball": 3, "annulus": 2, "lshape": 2}
_KINDS = ("box", "shape", "mesh", "mask")


def _axes(box: Any) -> Any:
    """A rod may be written [0, 1] as well as [[0, 1]]."""
    if not isinstance(box, list) or not box:
        raise ValueError("must be a range for each axis, such as [[0, 1], [0, 2]].")
    if len(box) > 3:
        raise ValueError(f"must have one to three axes, not {len(box)}.")
    return box if isinstance(box[0], list) else [box]


def _flags(value: Any) -> bool | tuple[bool, ...]:
    if isinstance(value, bool):
        return value
    if isinstance(value, list) and all(isinstance(flag, bool) for flag in value):
        return tuple(value)
    raise ValueError("must be true, false, or a list of those with one for each axis.")


def _one_or_more(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class DomainSection(Section):
    box: Annotated[tuple[fields.Interval, ...], BeforeValidator(_axes)] | None = None
    periodic: Annotated[bool | tuple[bool, ...], PlainValidator(_flags)] = False
    shape: Literal["disk", "ball", "annulus", "lshape"] | None = None
    mesh: ExistingFile | None = None
    tags: Annotated[tuple[ExistingFile, ...], BeforeValidator(_one_or_more)] = ()
    mask: ExistingFile | None = None
    label: Count | None = None
    pixel_size: PixelSize | None = None
    origin: Position | None = None
    geometry: Literal["cylinder", "sphere"] | None = None
    cells: Count | None = None
    degree: Annotated[Count, Field(le=4)] | None = None

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        has_stack = (info.context or {}).get("has_stack", False)
        if not has_stack or any(getattr(self, kind) for kind in _KINDS):
            self.require_one_of(*_KINDS)
        if self.periodic is not False and self.box is None:
            raise ValueError("periodic applies to a box. A mesh file states its own periodicity.")
        if self.cells is not None and self.mesh is not None:
            raise ValueError("cells applies to a box or a shape. A mesh file has its own cells.")
        if isinstance(self.periodic, tuple) and len(self.periodic) != self.dimension:
            raise ValueError(f"periodic needs one flag for each axis: {self.dimension} in all.")
        if self.tags and self.mesh is None:
            raise ValueError("tags applies to a mesh file.")
        for key in ("pixel_size", "origin", "label"):
            if getattr(self, key) is not None and key != "label" and has_stack:
                raise ValueError(f"{key} belongs in [data]: a mask has the pixels of its stack.")
            if getattr(self, key) is not None and self.mask is None:
                raise ValueError(f"{key} applies to a mask, and there is none in this section.")
        if self.mask and not has_stack and self.pixel_size is None:
            raise ValueError("a mask needs a pixel_size, unless [data] names a stack of images.")
        return self

    @property
    def is_pictured(self) -> bool:
        """Whether a mask or a stack's frame gives the domain."""
        return not (self.box or self.shape or self.mesh)

    @property
    def dimension(self) -> int | None:
        """The number of coordinates, unless only the mesh file or the stack can tell."""
        if self.mask:
            return 2
        return len(self.box) if self.box else _SHAPE_DIMENSIONS.get(self.shape or "")
