from dataclasses import dataclass, field, make_dataclass, replace

import numpy as np
import pytest
from scipy import stats

import fempde
from fempde.runtime.fingerprint import differences, fingerprint
from fempde.workflows.digests import digests

JOB = fempde.Job(checkpoint="unused.npz")


def test_a_new_optional_field_changes_the_fingerprint_only_when_it_is_used():
    @dataclass
    class Later:
        rate: float = 0.0
        size: int = 1
        extras: dict = field(default_factory=dict)

    earlier = make_dataclass("Earlier", ["size"])
    assert fingerprint(Later(size=3)) == fingerprint(earlier(3.0))
    assert fingerprint(Later(size=3, extras={"a": 1})) != fingerprint(earlier(3))


def test_values_that_differ_have_fingerprints_that_differ():
    long = np.zeros(5000)  # whose repr hides the middle
    values = [None, "None", 1, "1", True, [], {}, [[], []], [[[]]], ["ab"], ["a", "b"], 2**62]
    values += [2**62 + 1, {"a": 1}, {"a": 2}, long, long.reshape(2, -1), np.arange(5000) == 2500]
    assert len(set(map(fingerprint, values))) == len(values)


def run(**changes):
    t, x = np.mgrid[1:11, 1:4].reshape(2, -1) / [[1], [4]]
    readings = fempde.Observations.from_arrays(t, x, t * x)
    given = {"initial": lambda x: 1 + x[0], "boundary": lambda x, t: 1 + t + x[0]}
    inputs = {"readings": readings, "prior": fempde.Prior(theta=stats.lognorm(1))}
    inputs["readings"] = replace(readings, **changes.pop("readings", {}))
    inputs["prior"] = changes.pop("prior", inputs["prior"])
    return fempde.Problem(fempde.Domain.box([0, 1]), **given | changes), inputs


def digests_of(**changes):
    problem, inputs = run(**changes)
    return digests(JOB, problem, **inputs)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({}, ""),
        ({"readings": {"source": "renamed.csv"}}, ""),
        ({"boundary": lambda x, t: 1 + t + x[0] + (t > 9.9)}, "the equation"),
        ({"boundary": lambda x, t: 1 + t + x[0] + (4.51 < t < 4.52)}, "the equation"),
        ({"initial": lambda x: 1 + x[0] + (abs(x[0] - 0.51) < 1e-3)}, "the equation"),
        ({"ambient": 1}, "the equation"),
        ({"readings": {"gain_sd": 0.1}}, "the readings"),
        ({"prior": fempde.Prior(theta=stats.lognorm(1.01))}, "the prior"),
    ],
)
def test_a_change_anywhere_in_the_record_is_named(changes, named):
    assert differences(digests_of(), digests_of(**changes)) == named


def test_a_change_in_one_of_several_runs_names_that_run():
    def of(*runs):
        lists = {name: [inputs[name] for _, inputs in runs] for name in ("readings", "prior")}
        return digests(JOB, [problem for problem, _ in runs], **lists, seed=0)

    assert differences(of(run(), run()), of(run(), run(ambient=1))) == "the equation of run 2"


@pytest.mark.parametrize(
    "changes",
    [
        {"series": {"bath": ([0, 5, 10], [1, 2, 3.1])}},
        {"unknowns": {"h": (1, 3)}},
        {"unknowns": {"h": {"mean": 1, "sd": 2}}},
        {"diffusivity": "D*(1 + x)"},
        {"capacity": 2},
        {"velocity": [0.1]},
        {"ambient": "h"},
    ],
)
def test_every_part_of_the_equation_counts(changes):
    given = {"boundary": "h*bath", "unknowns": {"h": (1, 2)}}
    given["series"] = {"bath": ([0, 5, 10], [1, 2, 3])}
    assert digests_of(**given) == digests_of(**given)
    assert differences(digests_of(**given), digests_of(**given | changes)) == "the equation"
