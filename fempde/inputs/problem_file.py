"""The problem file: its sections, their keys and their defaults."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from fempde.errors import InputError
from fempde.inputs import fields
from fempde.inputs.data_section import DataSection, DesignSection
from fempde.inputs.fields import Count, ExistingFile, InSpace, InSpaceAndTime, Number, Positive
from fempde.inputs.files import require_few_enough
from fempde.inputs.formula import Formula
from fempde.inputs.toml_file import Document, Section, leaves, read_toml
from fempde.runtime.limits import MOST_CHAINS, MOST_ESS

_SHAPE_DIMENSIONS = {"disk": 2, "ball": 3, "annulus": 2, "lshape": 2}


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


class DomainSection(Section):
    box: Annotated[tuple[fields.Interval, ...], BeforeValidator(_axes)] | None = None
    periodic: Annotated[bool | tuple[bool, ...], PlainValidator(_flags)] = False
    shape: Literal["disk", "ball", "annulus", "lshape"] | None = None
    mesh: ExistingFile | None = None
    cells: Count | None = None
    degree: Annotated[Count, Field(le=4)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.require_one_of("box", "shape", "mesh")
        if self.periodic is not False and self.box is None:
            raise ValueError("periodic applies to a box. A mesh file states its own periodicity.")
        if self.cells is not None and self.mesh is not None:
            raise ValueError("cells applies to a box or a shape. A mesh file has its own cells.")
        if isinstance(self.periodic, tuple) and len(self.periodic) != self.dimension:
            raise ValueError(f"periodic needs one flag for each axis: {self.dimension} in all.")
        return self

    @property
    def dimension(self) -> int | None:
        """The number of coordinates, unless only the mesh file can tell."""
        return len(self.box) if self.box else _SHAPE_DIMENSIONS.get(self.shape or "")


class Exchange(Section):
    """An inward `flux`, or an outward flux `transfer` * (u - ambient). The other is None."""

    flux: InSpaceAndTime | None = None
    transfer: Annotated[InSpace, AfterValidator(fields.not_negative)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.require_one_of("flux", "transfer")
        return self


type Condition = float | Formula | Literal["no-flux", "data"]
type Boundary = Condition | dict[str, Condition | Exchange]

_condition = fields.formula_in("x", "y", "z", "t", words=("no-flux", "data"))


def _part(value: Any, info: ValidationInfo) -> Condition | Exchange:
    if isinstance(value, dict):
        return Exchange.model_validate(value, context=info.context)
    return _condition(value)


def _boundary(value: Any, info: ValidationInfo) -> Boundary:
    if isinstance(value, dict):
        parts = TypeAdapter(dict[str, Annotated[Any, PlainValidator(_part)]])
        return parts.validate_python(value, context=info.context)
    return _condition(value)


class EquationSection(Section):
    initial: Annotated[
        float | Formula | Literal["data"],
        PlainValidator(fields.formula_in("x", "y", "z", words=("data",))),
    ]
    boundary: Annotated[Boundary, PlainValidator(_boundary)] = "no-flux"
    source: InSpaceAndTime | None = None
    ambient: Number = 0.0
    horizon: Number | None = None
    start: Number | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        start = 0.0 if self.start is None and self.initial != "data" else self.start
        if self.horizon is not None and start is not None and self.horizon <= start:
            raise ValueError(f"horizon = {self.horizon:g} must be after the start, {start:g}.")
        return self


class ThetaSection(Section):
    """A section whose `theta` may be given as D = theta / 2. Its field needs `THETA_OR_D`."""

    @model_validator(mode="wrap")
    @classmethod
    def _convert(cls, table: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        section = validate(table)
        if isinstance(table, dict) and "D" in table:
            if "theta" in table:
                raise ValueError("give theta or D, not both: theta = 2 D.")
            given = vars(section)["theta"]
            doubled = tuple(2 * end for end in given) if isinstance(given, tuple) else 2 * given
            vars(section)["theta"] = doubled
        return section


THETA_OR_D = Field(validation_alias=AliasChoices("theta", "D"))


def _value_or_range(value: Any) -> float | tuple[float, float]:
    if isinstance(value, list):
        return fields.interval(value, fields.positive)
    return fields.positive(value)


class PriorSection(ThetaSection):
    theta: Annotated[
        float | tuple[float, float] | None, PlainValidator(_value_or_range), THETA_OR_D
    ] = None
    absorption: Annotated[
        Literal["field", "constant"] | float | Formula,
        PlainValidator(fields.formula_in("x", "y", "z", words=("field", "constant"))),
    ] = "field"
    f_min: Number = 0.0
    kind: Literal["learned", "rescaled"] = "learned"
    alpha: Positive | None = None
    amplitude: Positive | None = None
    typical: Positive | None = None
    length: Positive | None = None
    n: Positive | None = None
    modes: Count | None = None


class SamplerSection(Section):
    ess: Annotated[Count, Field(le=MOST_ESS)] = 1000
    chains: Annotated[Count, Field(le=MOST_CHAINS)] = 4


class TruthSection(ThetaSection):
    theta: Annotated[Positive, THETA_OR_D]
    absorption: InSpace
    initial: InSpace | None = None
    boundary: Annotated[Boundary | None, PlainValidator(_boundary)] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(value == "data" for _, value in leaves(self.boundary)):
            raise ValueError('boundary cannot be "data" here: it is what data are drawn from.')
        return self


class ProblemFile(Document):
    domain: DomainSection
    equation: EquationSection
    data: DataSection | None = None
    prior: PriorSection = Field(default_factory=PriorSection)
    sampler: SamplerSection = Field(default_factory=SamplerSection)
    truth: TruthSection | None = None
    design: DesignSection | None = None


def read_problem_file(path: str | Path, *, data_must_exist: bool = True) -> ProblemFile:
    """Reads and checks a problem file.

    A command that does not read [data], whose file may be yet to be simulated, passes
    `data_must_exist=False`.
    """
    problem = read_toml(path, ProblemFile)
    if dimension := problem.domain.dimension:
        for _, value in leaves(problem):
            if isinstance(value, Formula):
                value.require_only([*"xyz"[:dimension], "t"])
    if problem.design:
        size = problem.design.grid_size(dimension or 1)
        require_few_enough(size, "readings", f"{Path(path).name}, [design]")
    if problem.data and data_must_exist:
        try:
            problem.data.require_files()
        except InputError as error:
            raise InputError(f"{Path(path).name}, [data] file: {error}") from None
    return problem
