"""A predictor in posterior.nc: the problem, the plan, some draws, and values to check them by."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mpi4py import MPI

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.experiment import Experiment
from fempde.model.run import Run
from fempde.results.findings import Prediction
from fempde.results.netcdf import Group
from fempde.results.prediction import Benchmark, Predictor
from fempde.results.statement import NotStorable, decode, encode
from fempde.runtime.ranks import Groups

LOG = "times", "sensor_index", "time_index", "values", "sd", "noise"


def predictor_group(predictor: object) -> Group:
    if isinstance(predictor, StoredPredictor):
        return _group(predictor.stored)
    if not isinstance(predictor, Predictor):
        return Group()
    run, arrays = predictor.run, list[Array]()
    experiment = run.experiment
    # The result holds the readings that were fitted. Means over time cannot stand for the log.
    averaged = experiment.means is None and len(experiment.readings) < len(experiment.raw)
    log = {name: getattr(experiment.raw, name) for name in LOG} if averaged else {}
    parts = experiment.problem, experiment.prior, log, run.laws, run.plan
    try:
        drawn = predictor.draws, predictor.effects, vars(predictor.benchmark), predictor.record
        outline = encode((*parts, *drawn), arrays)
    except NotStorable as error:
        return Group(record={"unstorable": str(error)})
    flat = {f"array_{k}": each.ravel() for k, each in enumerate(arrays)}
    return _group({"outline": outline, **flat})


def _group(stored: dict[str, Any]) -> Group:
    arrays = {name: each for name, each in stored.items() if name.startswith("array_")}
    return Group(
        {name: (f"{name}_entry", each) for name, each in arrays.items()},
        {name: each for name, each in stored.items() if name not in arrays},
    )


@dataclass(frozen=True, eq=False)
class StoredPredictor:
    """The model is built again, on this rank alone, at the first call."""

    stored: dict[str, Any]
    readings: Observations

    def __call__(self, points: Array, times: Array, level: float, paired: bool) -> Prediction:
        return self._predictor(points, times, level, paired)

    @cached_property
    def _predictor(self) -> Predictor:
        if cause := self.stored.get("unstorable"):
            raise InputError(
                f"This result cannot predict: its problem was not saved, because {cause} is code "
                "and not a formula or a number. Predict before saving, or fit again."
            )
        arrays = [self.stored[f"array_{k}"] for k in range(len(self.stored) - 1)]
        changed = InputError(
            "This result cannot predict: its stored model no longer gives the values that it "
            "gave when it was saved. Use the version of fempde that saved it, or fit again."
        )
        try:
            problem, prior, log, laws, plan, draws, effects, known, record = decode(
                self.stored["outline"], arrays
            )
            experiment = Experiment(problem, replace(self.readings, **log), prior)
            run = Run(experiment, laws, plan, Groups.split(MPI.COMM_SELF))
            predictor = Predictor(run, draws, effects, Benchmark(**known), record)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise changed from error
        if not predictor.meets_benchmark():
            raise changed
        return predictor
