"""The problem file: its sections, their keys and their defaults."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    Field,
    ModelWrapValidatorHandler,
    PlainValidator,
    PrivateAttr,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from fempde.errors import InputError
from fempde.inputs import fields
from fempde.inputs.cells import read_cell
from fempde.inputs.data_section import DataSection, DesignSection
from fempde.inputs.domain_section import DomainSection
from fempde.inputs.fields import Count, InSpace, Number, Positive
from fempde.inputs.files import require_few_enough
from fempde.inputs.formula import Formula
from fempde.inputs.image_files import is_image
from fempde.inputs.messages import suggestion
from fempde.inputs.observations import Observations
from fempde.inputs.series import SeriesSection
from fempde.inputs.toml_file import Document, Section, leaves, read_toml
from fempde.inputs.units import UnitsSection
from fempde.inputs.unknowns import law_of, open_names, require_each_value, require_free_names
from fempde.runtime.limits import MOST_CHAINS, MOST_ESS

type _Validator = Callable[[Any, ValidationInfo], Any]


def _formula(*variables: str, words: tuple[str, ...] = ()) -> _Validator:
    """As `fields.formula_in`, with the file's unknowns too, and its series wherever t may stand."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        unknowns, series = (info.context or {}).get("names", ((), ()))
        names = *variables, *(series if "t" in variables else ()), "D", *unknowns
        return fields.formula_in(*dict.fromkeys(names), words=words)(value)

    return validate


def _table_of(part: _Validator, table: Any, info: ValidationInfo) -> dict[str, Any]:
    parts = TypeAdapter(dict[str, Annotated[Any, PlainValidator(part)]])
    return parts.validate_python(table, context=info.context)


_in_space, _in_space_and_time = _formula("x", "y", "z"), _formula("x", "y", "z", "t")
_condition = _formula("x", "y", "z", "t", words=("no-flux", "data"))
type Value = float | Formula


class Exchange(Section):
    """An inward `flux`, an outward flux `transfer` * (u - ambient), or both."""

    flux: Annotated[Value | None, PlainValidator(_in_space_and_time)] = None
    transfer: Annotated[
        Value | None, PlainValidator(_in_space), AfterValidator(fields.not_negative)
    ] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.flux is None and self.transfer is None:
            raise ValueError("give a flux, a transfer or both.")
        return self


type Condition = Value | Literal["no-flux", "data"]
type Boundary = Condition | dict[str, Condition | Exchange]
type Material = Value | tuple[Material, ...] | dict[str, Material]


def _part(value: Any, info: ValidationInfo) -> Condition | Exchange:
    if isinstance(value, dict):
        return Exchange.model_validate(value, context=info.context)
    return _condition(value, info)


def _boundary(value: Any, info: ValidationInfo) -> Boundary | None:
    if value is None:
        return None
    return _table_of(_part, value, info) if isinstance(value, dict) else _condition(value, info)


def _by_axis(value: Any, info: ValidationInfo) -> Material:
    if isinstance(value, list):
        return tuple(_in_space(each, info) for each in value)
    return _in_space(value, info)


def _by_region(part: _Validator) -> PlainValidator:
    def validate(value: Any, info: ValidationInfo) -> Material:
        return _table_of(part, value, info) if isinstance(value, dict) else part(value, info)

    return PlainValidator(validate)


def require_later(horizon: float | None, start: float | None, initial: object) -> None:
    """Refuses a horizon that is not after the start, if the start is known."""
    if start is None and not (isinstance(initial, str) and initial == "data"):
        start = 0.0
    if horizon is not None and start is not None and horizon <= start:
        raise InputError(f"horizon = {horizon:g} must be after the start, {start:g}.")


class EquationSection(Section):
    initial: Annotated[
        Value | Literal["data"], PlainValidator(_formula("x", "y", "z", words=("data",)))
    ]
    # None leaves it to the picture that the domain comes from.
    boundary: Annotated[Boundary | None, PlainValidator(_boundary)] = "no-flux"
    source: Annotated[Value | None, PlainValidator(_in_space_and_time)] = None
    ambient: Annotated[Value, PlainValidator(_formula())] = 0.0
    horizon: Number | None = None
    start: Number | None = None
    diffusivity: Annotated[Any, _by_region(_by_axis)] = None
    capacity: Annotated[Any, _by_region(_in_space)] = None
    velocity: Annotated[Any, _by_region(_by_axis)] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_later(self.horizon, self.start, self.initial)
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


def _function_of(variable: str) -> PlainValidator:
    def validate(value: Any) -> Formula:
        if not isinstance(formula := fields.formula_in(variable)(value), Formula):
            raise ValueError(f"must be a formula in {variable}.")
        return formula

    return PlainValidator(validate)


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
    link: Annotated[Formula | None, _function_of("F")] = None
    spectrum: Annotated[Formula | None, _function_of("lam")] = None
    covariance: Annotated[Formula | None, _function_of("r")] = None


class SamplerSection(Section):
    ess: Annotated[Count, Field(le=MOST_ESS)] = 1000
    chains: Annotated[Count, Field(le=MOST_CHAINS)] = 4


class TruthSection(ThetaSection):
    theta: Annotated[Positive | None, THETA_OR_D] = None
    absorption: InSpace = 0.0
    unknowns: dict[str, Number] = Field(default_factory=dict)  # the file gives each by its name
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
    unknowns: dict[str, Annotated[Any, PlainValidator(law_of)]] = Field(default_factory=dict)
    series: dict[str, SeriesSection] = Field(default_factory=dict)
    units: UnitsSection | None = None
    _readings: Observations | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _default_from_pictures(cls, table: Any, info: ValidationInfo) -> Any:
        """A stack of images shows the domain and the initial state."""
        data, domain = table.get("data"), table.get("domain", {})
        context = info.context if info.context is not None else {}
        context["has_stack"] = False
        with suppress(ValueError, KeyError, TypeError):  # [data] names its own faults
            context["has_stack"] = is_image(fields.resolved(data["file"], info))
        if context["has_stack"]:
            table = {"domain": {}, "equation": {}} | table
        if not isinstance(equation := table.get("equation"), dict) or not isinstance(domain, dict):
            return table
        defaults: dict[str, Any] = {"initial": "data"} if context["has_stack"] else {}
        if not {"box", "shape", "mesh"} & set(domain):
            defaults["boundary"] = None
        return table | {"equation": defaults | equation}

    @model_validator(mode="before")
    @classmethod
    def _allow_radii(cls, table: Any) -> Any:
        """A table may have r in place of x only where x is a radius."""
        data, domain = table.get("data"), table.get("domain")
        if not isinstance(data, dict) or is_image(Path(str(data.get("file")))):
            return table
        if isinstance(domain, dict) and "geometry" in domain:
            return table | {"data": {"radial": True} | data}
        if data.get("radial"):
            raise ValueError('radii need geometry = "cylinder" or "sphere" in [domain].')
        return table

    @model_validator(mode="before")
    @classmethod
    def _declare_names(cls, table: Any, info: ValidationInfo) -> Any:
        """The formulas and [truth] must know the declared names before they are read."""
        unknowns, series, truth = (
            part if isinstance(part := table.get(key), dict) else {}
            for key in ("unknowns", "series", "truth")
        )
        require_free_names(unknowns, series)
        if info.context is not None:
            info.context["names"] = tuple(unknowns), tuple(series)
        keys = [*unknowns, *(key for key in TruthSection.known_keys() if key != "unknowns")]
        for key in truth if unknowns else ():
            if key not in keys:
                raise ValueError(f"[truth]: unknown key {key!r}. {suggestion(key, keys)}")
        named = {name: truth[name] for name in unknowns if name in truth and name != "D"}
        rest = {key: value for key, value in truth.items() if key not in named}
        return table | {"truth": rest | {"unknowns": named}} if named else table

    @property
    def takes_domain_from_data(self) -> bool:
        """Whether the stack gives the domain, or the place and size of its mask."""
        return self.domain.is_pictured and self.domain.pixel_size is None

    def readings(self) -> Observations:
        """Those that [data] names, within the domain's mask. They are read once."""
        assert self.data is not None
        if self._readings is None:
            cell = None
            if self.takes_domain_from_data and self.domain.mask:
                cell = read_cell(self.domain.mask, self.domain.label, self.data.crop)
            elif self.takes_domain_from_data and self.data.mask is not None:
                read_cell(self.data.mask, None, self.data.crop)
            self._readings = self.data.read(cell, self.domain.mask)
        return self._readings

    def require_consistent_names(self) -> None:
        """Refuses unknowns that are unused, that have two priors, or that [truth] leaves out."""
        formulas = [value for _, value in leaves(self.equation) if isinstance(value, Formula)]
        uniform = self.equation.diffusivity is None
        names = open_names(formulas, self.unknowns, self.series, D=uniform)
        if self.prior.theta is not None and ("D" in self.unknowns or "D" not in names):
            cause = "[unknowns] has one too" if "D" in names else "the equation does not use D"
            raise InputError(f"[prior]: it has a prior for D, but {cause}. Leave this one out.")
        if truth := self.truth:
            try:
                require_each_value(names, [*truth.unknowns, *["D"] * (truth.theta is not None)])
            except InputError as error:
                raise InputError(f"[truth]: {error}") from None


def read_problem_file(path: str | Path, *, data_must_exist: bool = True) -> ProblemFile:
    """Reads and checks a problem file.

    A command that does not read [data], whose file may be yet to be simulated, passes
    `data_must_exist=False`.
    """
    problem = read_toml(path, ProblemFile)
    if dimension := problem.domain.dimension:
        absent = ("x", "y", "z")[dimension:]
        for _, value in leaves(problem):
            if isinstance(value, Formula):
                value.require_only(name for name in value.variables if name not in absent)
    try:
        problem.require_consistent_names()
    except InputError as error:
        place = "" if str(error).startswith(name := Path(path).name) else f"{name}, "
        raise InputError(f"{place}{error}") from None
    if problem.design:
        size = problem.design.grid_size(dimension or 1)
        require_few_enough(size, "readings", f"{Path(path).name}, [design]")
    if problem.data and (data_must_exist or problem.takes_domain_from_data):
        try:
            problem.data.require_files()
        except InputError as error:
            raise InputError(f"{Path(path).name}, [data] file: {error}") from None
    return problem
