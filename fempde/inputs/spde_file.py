"""The problem file of the stochastic commands: its sections, their keys and their defaults."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, Field, PlainValidator, model_validator

from fempde.arrays import Mask
from fempde.inputs import fields
from fempde.inputs.data_section import DataSection
from fempde.inputs.domain_section import DomainSection
from fempde.inputs.fields import Count, Flag, InSpace, Interval, NotNegative, Positive
from fempde.inputs.formula import Formula
from fempde.inputs.messages import listed
from fempde.inputs.observations import Observations
from fempde.inputs.toml_file import Document, Section, leaves, read_toml

type Method = Literal["augmented", "efficient", "proxy"]


def _positive_if_number(value: float | Formula) -> float | Formula:
    return value if isinstance(value, Formula) else fields.positive(value)


def _boundary(value: Any) -> str:
    if isinstance(value, bool) or value not in (0, "0", "zero", "no-flux"):
        raise ValueError('must be 0 or "no-flux".')
    return "no-flux" if value == "no-flux" else "zero"


def _locations(value: Any) -> int | tuple[tuple[float, ...], ...]:
    return tuple(map(fields.position, value)) if isinstance(value, list) else fields.count(value)


def _existing(path: Path) -> Path:
    DataSection.model_construct(file=path).require_files()
    return path


class EquationSection(Section):
    diffusivity: Annotated[InSpace, AfterValidator(_positive_if_number)] | None = Field(
        default=None, validation_alias=AliasChoices("diffusivity", "D")
    )
    sigma: NotNegative | None = None
    horizon: Positive = 1.0
    reaction: Annotated[float | Formula | None, PlainValidator(fields.formula_in("u"))] = None
    initial: Annotated[
        float | Formula | str | None,
        PlainValidator(fields.formula_in("x", "y", "z", words=("stationary",))),
    ] = None
    boundary: Annotated[Literal["zero", "no-flux"], PlainValidator(_boundary)] = "zero"

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_theta(cls, table: Any, validate: Any) -> Self:
        if isinstance(table, dict) and "theta" in table:
            raise ValueError(
                "write diffusivity in place of theta. It is the D of D Laplace(X), with no factor "
                "1/2, whereas the other commands' theta is 2 D."
            )
        if isinstance(table, dict) and {"D", "diffusivity"} <= table.keys():
            raise ValueError("give diffusivity or D, not both: they are the same.")
        return validate(table)


class SchemeSection(Section):
    dt: Positive | None = None
    implicitness: Annotated[NotNegative, Field(le=1)] | None = None
    exact: Flag | None = None
    lumped: Flag = False


class MeasureSection(Section):
    delta: Positive
    locations: Annotated[int | tuple[tuple[float, ...], ...], PlainValidator(_locations)] = 1
    kernel: str = "laplacian"
    estimators: Annotated[tuple[Method, ...], Field(min_length=1)] | None = None
    fit_sigma: Flag = False
    varying: Flag | None = None
    bandwidth: Positive | None = None


class PathSection(DataSection):
    file: Annotated[fields.RelativePath, AfterValidator(_existing)]
    noise: fields.SizeOrZero | None = None
    exposure: fields.SizeOrZero | None = None

    @model_validator(mode="after")
    def _refuse_sensor_errors(self) -> Self:
        if given := [key for key in ("position_sd", "gain_sd", "lag_sd") if getattr(self, key)]:
            raise ValueError(f"{listed(given)} cannot be used with the stochastic equation.")
        return self

    def read(self, cell: Mask | None = None, source: Path | None = None) -> Observations:
        """The readings alone: the noise and the exposure go to the estimators."""
        keys = self.model_fields_set - {"noise", "exposure"}
        plain = DataSection.model_construct(**{key: getattr(self, key) for key in keys})
        return plain.read(cell, source)


class PriorSection(Section):
    range: Interval = (-2.0, 2.0)
    smoothness: Positive = 4.0
    levels: Annotated[int, Field(strict=True, ge=0, le=4)] = 2
    amplitude: Positive = 1.0


class FunctionalsSection(Section):
    ranges: Annotated[tuple[Interval, ...], Field(max_length=100)] = ()


class MeinhardtSection(Section):
    """The model's own keys are None where its defaults are to hold."""

    noise_levels: Annotated[tuple[NotNegative, ...], Field(min_length=1)] = (0.02, 0.05, 0.1)
    horizon: Positive = 150.0
    cells: Annotated[Count, Field(ge=16, le=100_000)] = 128
    dt: Positive = 0.05
    activator_noise: Positive | None = None
    inhibitor_noise: NotNegative | None = None
    activator_diffusivity: Positive | None = None
    inhibitor_diffusivity: Positive | None = None
    activator_decay: Positive | None = None
    inhibitor_decay: Positive | None = None
    basal_production: Positive | None = None
    inhibitor_production: Positive | None = None
    saturation: NotNegative | None = None
    basal_inhibition: Positive | None = None
    signal: NotNegative | None = None
    length: Positive | None = None


class SpdeFile(Document):
    domain: DomainSection | None = None
    equation: EquationSection = Field(default_factory=EquationSection)
    scheme: SchemeSection = Field(default_factory=SchemeSection)
    measure: MeasureSection | None = None
    data: PathSection | None = None
    prior: PriorSection = Field(default_factory=PriorSection)
    functionals: FunctionalsSection = Field(default_factory=FunctionalsSection)
    meinhardt: MeinhardtSection = Field(default_factory=MeinhardtSection)


def read_spde_file(path: str | Path) -> SpdeFile:
    file = read_toml(path, SpdeFile)
    if file.domain and (dimension := file.domain.dimension):
        for _, value in leaves(file):
            if isinstance(value, Formula):
                value.require_only([*"xyz"[:dimension], "u"])
    return file
