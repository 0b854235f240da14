"""The features of the equation, stated in problem files."""

import numpy as np
import pytest
from mpi4py import MPI

from fempde.inputs.problem_file import read_problem_file
from fempde.workflows import from_file

# u = m + x^2 + a t solves it: a sphere that is warmed steadily, by its bath and from inside.
WARMED = """
[domain]
box = [0, 2]
geometry = "sphere"

[unknowns]
k = [0.01, 10]
h = [0, 5]
m = { mean = 20, sd = 1 }

[series]
heater = { file = "heater.csv", column = "power" }

[equation]
initial = "m + x^2"
ambient = "m"
diffusivity = "k"
capacity = 3
source = "3*(0.5 - 6*k)"
boundary = { right = { transfer = "h", flux = "12*k + h*heater" } }

[data]
file = "log.csv"
sensors = { T = 1 }

[units]
length = "cm"

[truth]
k = 0.2
h = 0.7
m = 21

[design]
sensors = [0, 1.5]
times = [10, 50]
noise = 1e-5
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "log.csv").write_text("time,T\n2025-03-01 12:00:00,1\n2025-03-01 12:01:00,2\n")
    (tmp_path / "heater.csv").write_text(
        "time,power\n2025-03-01 11:59:00,-26\n2025-03-01 12:02:00,64\n"
    )
    (tmp_path / "p.toml").write_text(WARMED)
    return read_problem_file(tmp_path / "p.toml")


def test_a_file_with_unknowns_and_a_dated_series_is_simulated_and_solved(file, tmp_path):
    domain = from_file.domain_of(file.domain)
    readings = from_file.simulated(file, domain, 0, MPI.COMM_SELF)
    x, t = readings.sensors[readings.sensor_index, 0], readings.times[readings.time_index]
    assert readings.values == pytest.approx(21 + x**2 + 0.5 * t, abs=5e-5)
    assert readings.units.length == from_file.readings_of(file).units.length == "cm"
    result = from_file.solved(file, domain, None, MPI.COMM_SELF, tmp_path)
    assert np.max(result.frames[-1]) == pytest.approx(21 + 4 + 30)
    assert result.parameters == {"k": 0.2, "h": 0.7, "m": 21}
