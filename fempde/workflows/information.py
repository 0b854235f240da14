"""How well D and the named unknowns can be known, before the experiment is run."""

import time
from collections.abc import Mapping

from fempde.efficiency.forecast import Forecast, Planned, forecast, rehearsed
from fempde.efficiency.theory import Theory, converge
from fempde.inputs.unknowns import Law
from fempde.model.design import Design
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.pde.fields import FieldLike, as_field
from fempde.results.information import InformationResult
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm

NOTABLY_WIDER = 1.1  # a default fit's sd over the design's own, from which a note says so


def information(
    problem: Problem,
    design: Design | None = None,
    *,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike = 0.0,
    unknowns: Mapping[str, float] | None = None,
    truth: Problem | None = None,
    prior: Prior | None = None,
    job: Job | None = None,
    comm: Comm | None = None,
) -> InformationResult:
    """The information of the white-noise model, and the sd that a design will give each unknown.

    Args:
        problem: The problem, as it will be fitted.
        design: Where and when u will be read, and with what errors.
        theta: Twice the true D. Give one of the two if the equation uses D.
        D: The true diffusivity.
        absorption: The true f, a field.
        unknowns: The true value of each named unknown.
        truth: The problem with its true inputs, if `problem` leaves some to the data.
        prior: The prior that the fit will use.
        job: For progress, or several ranks for each mesh.
        comm: The ranks that share the work, if there is no `job`.
    """
    began, prior, source = time.perf_counter(), prior or Prior(), truth or problem
    numbers, f = source.numbers(theta, D, unknowns), as_field(absorption, "absorption")
    values = source.equation.numbers.named(numbers)
    with job or Job(comm) as job:
        job.report("Refining the information")
        horizon = design.last_time(source.horizon) if design else source.horizon
        found = converge(source, numbers, f, horizon, job.groups)
        doubts, forecasts = found.doubts(prior.form), dict[str, Forecast]()
        if design is not None and design.n is None:
            job.report("Judging the design")
            planned = Planned.at_truth(
                problem,
                design,
                prior,
                truth=source,
                numbers=numbers,
                absorption=f,
                comm=job.groups.within,
            )
            forecasts, doubted = forecast(rehearsed(planned, job.groups))
            # A mean and an sd for one unknown may rescue what no readings can separate.
            doubts = (doubts or doubted) if doubted or len(values) == 1 else []
            forecasts = {
                name: each
                for name, each in forecasts.items()
                if found.worth(name, prior.form) or not doubts
            }
        elif design is not None and design.n is not None:
            forecasts = _in_white_noise(found, design.n, prior.form)
            doubts += [
                f"At this n the prior, and not the data, would set the interval of {name}. Raise n."
                for name, each in forecasts.items()
                if each.sd > _widest(values[name], problem.unknowns.get(name))
            ]
        operators = found.operators
        space, (gamma,) = operators.space.gathered(found.gamma[None])
        first = forecasts.get("D")
        return InformationResult(
            theta=2 * values["D"] if "D" in values else None,
            ordinary=found.ordinary,
            efficient=found.efficient,
            identifiable=found.identifiable,
            solution_norm=float(operators.inner(*[operators.solution + operators.ambient] * 2)),
            predicted_sd=2 * first.sd if first else None,
            predicted_sd_known_absorption=2 * first.absorption_known if first else None,
            parameters={
                name: _figures(found, name, value, forecasts.get(name))
                for name, value in values.items()
            },
            by_modes=found.by_modes,
            unknowns=space.unknowns,
            absorption=space.function(f(space.nodes), "absorption"),
            least_favourable_direction=space.function(gamma, "least_favourable_direction"),
            doubts=tuple(doubts),
            notes=(*_unsettled(found), *learning_notes(forecasts)),
            settings={"prior": prior.settings()},
            seconds=time.perf_counter() - began,
        )


def learning_notes(forecasts: Mapping[str, Forecast]) -> list[str]:
    """Says so where a default fit will be wider than the design's own errors make it."""
    ratios = {name: each.sensors_learned / each.sd for name, each in forecasts.items()}
    wider = [f"{name} {ratio:.2g}" for name, ratio in ratios.items() if ratio > NOTABLY_WIDER]
    if not wider:
        return []
    return [
        "Unless [data] states `gain_sd`, `lag_sd` and `position_sd`, a fit learns them from the "
        f"readings. That makes the sd of {' times and '.join(wider)} times as large."
    ]


def _in_white_noise(found: Theory, n: float, form: str) -> dict[str, Forecast]:
    forecasts = {}
    for name, own in found.parameters.items():
        if worth := found.worth(name, form):
            sd = (n * worth) ** -0.5
            forecasts[name] = Forecast(sd, (n * own.absorption_known) ** -0.5, sd)
    return forecasts


def _widest(value: float, law: Law | None) -> float:
    """Half the sd of a stated prior, from its quantiles, or else half the value."""
    return abs(value) / 2 if law is None else float(law.ppf(0.84) - law.ppf(0.16)) / 4


def _figures(
    found: Theory, name: str, value: float, own: Forecast | None
) -> dict[str, float | None]:
    limit = found.parameters[name]
    kept = limit.efficient / limit.absorption_known if limit.identifiable else 0.0
    return {
        "value": value,
        "ordinary": limit.ordinary,
        "efficient": limit.efficient,
        "identifiable": limit.identifiable,
        "lost": max(1 - ((own.absorption_known / own.sd) ** 2 if own else kept), 0.0),
        "predicted_sd": own.sd if own else None,
        "predicted_sd_known_absorption": own.absorption_known if own else None,
        "predicted_sd_sensors_learned": own.sensors_learned if own else None,
    }


def _unsettled(found: Theory) -> list[str]:
    return [
        f"The information was still changing, by about {found.unsettled:.1%}, when its "
        "refinement reached a limit."
    ] * bool(found.unsettled)
