import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from fempde.errors import InputError
from fempde.inputs.problem_file import read_problem_file

BOX = "[domain]\nbox = [[0, 1]]\n"
START = BOX + "[equation]\ninitial = 1\n"
TRUTH = START + "[truth]\nabsorption = 0\n"
DESIGN = START + "[design]\nsensors = 3\ntimes = 2\nnoise = 1\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "log.csv").write_text("Time,T1\n0,20\n5,21\n")

    def read_text(text, **options):
        (tmp_path / "p.toml").write_bytes(text.encode())
        return read_problem_file(tmp_path / "p.toml", **options)

    return read_text


def test_defaults(read):
    problem = read("\ufeff" + START.replace("\n", "\r\n"))
    assert (problem.equation.boundary, problem.equation.ambient) == ("no-flux", 0)
    assert (problem.prior.theta, problem.prior.absorption) == (None, "field")
    assert (problem.sampler.ess, problem.sampler.chains) == (1000, 4)
    assert problem.data is problem.truth is problem.design is None


def test_a_full_file_gives_plain_values(read, tmp_path):
    problem = read("""
        [domain]
        box = [0, "2*pi"]
        [equation]
        initial = "data"
        boundary = { left = "Data", 7 = { flux = "sin(t)" }, wall = { transfer = 0.3 } }
        [data]
        file = "log.csv"
        sensors = { T1 = 0.25 }
        position_sd = 1e-3
        [prior]
        D = [0.5, 2]
        [sampler]
        ess = 2e3
        [truth]
        D = 0.05
        absorption = "1 + x^2"
        [design]
        sensors = [0.1, 0.2]
        times = 10
        noise = 0.1
        correlation = 0.75
    """)
    problem = pickle.loads(pickle.dumps(problem))
    assert problem.domain.box == ((0, 2 * math.pi),)
    left, seven, wall = problem.equation.boundary.values()
    assert (left, seven.flux(t=1), seven.transfer, wall.transfer) == ("data", np.sin(1), None, 0.3)
    assert seven.flux.where == "p.toml, [equation] boundary.7.flux"
    assert (problem.prior.theta, problem.truth.theta, problem.sampler.ess) == ((1, 4), 0.1, 2000)
    assert problem.truth.absorption(x=2) == 5
    assert (problem.design.sensors, problem.design.times) == (((0.1,), (0.2,)), 10)
    assert problem.files == (tmp_path / "p.toml", tmp_path / "log.csv")
    data = problem.data.read()
    assert data.to_frame().to_numpy().tolist() == [[0, 0.25, 20], [5, 0.25, 21]]
    assert data.position_sd == 1e-3


def test_data_may_be_a_stack_or_yet_to_be_simulated(read, tmp_path):
    text = START + '[data]\nfile = "spot.npy"\npixel_size = 2\ntimes = [1, 3]\norigin = [0, 10]'
    assert read(text, data_must_exist=False).files == (tmp_path / "p.toml",)
    np.save(tmp_path / "spot.npy", [[[7]], [[8]]])
    assert read(text).data.read().to_frame().to_numpy().tolist() == [[1, 1, 11, 7], [3, 1, 11, 8]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"\[domain\]: this is missing"),
        (START + "[priors]", "unknown section 'priors'. Did you mean 'prior'"),
        (BOX + "[equation]\nInitial = 1", r"\[equation\]: unknown key 'Initial'. .* 'initial'"),
        (START + "noise = 1", r"'noise'. It belongs in \[data\] or \[design\]"),
        (START + "boundary = { a = { flx = 1 } }", "boundary.a: unknown key 'flx'. .* 'flux'"),
        (START + "boundary = { a = { transfer = -1 } }", "a.transfer: must not be negative"),
        (START + 'boundary = { a = { transfer = "t" } }', "a.transfer: .*'t' is unknown"),
        (START + "boundary = { a = {} }", "a: give a flux, a transfer or both"),
        (START + 'boundary = "noflux"', "boundary: .*Did you mean 'no-flux'"),
        (START + 'source = "1 + sinn(x)"', "source: at character 5 .* 'sin'"),
        (START + 'source = "y*t"', "source: .* uses y"),
        (START + 'source = "1/0"', "source: must be a finite number"),
        (START + "horizon = 0", "after the start"),
        (TRUTH + "theta = -0.1", r"\[truth\] theta: must be positive, not -0.1"),
        (TRUTH + "D = nan", "D: must be a finite number"),
        (TRUTH + "theta = inf", "theta: must be a finite number"),
        (TRUTH + "theta = true", "theta: must be a number, not true"),
        (TRUTH + "theta = 1\nD = 1", "theta or D, not both"),
        (TRUTH, r"truth\]: give one of theta and D"),
        (TRUTH + 'D = 1\nboundary = { a = "data" }', 'cannot be "data"'),
        (START + "[prior]\ntheta = [2, 1]", "theta: a range goes from low to high"),
        (START + '[prior]\nkind = "learnt"', "kind: .*Did you mean 'learned'"),
        (START + "[sampler]\nchains = 2.5", "chains: must be a whole number"),
        (BOX + "degree = 5", "degree: must be less than or equal to 4, not 5"),
        (BOX + 'shape = "disk"', "give one of box, shape, mesh, mask, not box and shape"),
        (BOX + "periodic = [true, true]", "one flag for each axis"),
        ('[domain]\nmesh = "part.msh"', "mesh: .*part.msh does not exist"),
        ("domain = 3", "must be a table"),
        (START + '[data]\nfile = "logs.csv"', "file: .* does not exist. Did you mean 'log.csv'"),
        (START + '[data]\nfile = "."', "is a folder"),
        (START + '[data]\nfile = "runs\\today.csv"', "file: .*Write paths with /"),
        (START + '[data]\nfile = "log.csv"\npixel_size = 1', "pixel_size cannot be used"),
        (DESIGN + "correlation = 1", "correlation: must be less than 1"),
        (DESIGN.replace("= 3", "= 1e9"), r"\[design\]: 2,000,000,000 readings"),
        (DESIGN + "n = 1e6", "not n and sensors"),
        (START + '[design]\npoints = "log.csv"', "noise is missing"),
        (START + "[unknowns]\nh = [0, 5]", r"\[unknowns\] h: it is never used"),
        (START + 'source = "h"', r"source: .*'h' is unknown.*declared in \[unknowns\]"),
        (START + 'source = "x < h"\n[unknowns]\nh = [0, 5]', "source: .* h stands inside a comp"),
        (START + 'source = "h"\n[unknowns]\nh = 5', "h: must be a range"),
        (START + 'source = "h"\n[unknowns]\nh = { mean = 1 }', "h: must be a range"),
        (START + "[unknowns]\ngamma = [0, 5]", "gamma: that is a function"),
        (START + 'source = "h"\n[unknowns]\nh = [0, 5]\n[truth]\nD = 1', "truth.*none for h"),
        (START + 'source = "ha"\n[unknowns]\nha = [0, 5]\n[truth]\nhaa = 1', "Did you mean 'ha'"),
        (START + "diffusivity = 1\n[prior]\nD = [1, 2]", "does not use D"),
        (START + 'diffusivity = { a = ["D", "y"] }', "diffusivity.a: .* uses y"),
        (START + "[series]\nbath = { file = 'log.csv', column = 'T1' }", "bath: it is never used"),
        (START + "ambient = 22,5", "line 5: .*decimals with a point"),
        (START + "source = sin(x)", "line 5: .*quotation marks"),
        (START + "initial = 2", "line 5: .*given twice"),
    ],
)
def test_a_fault_is_named_with_its_file_and_key(read, text, message):
    with pytest.raises(InputError, match=f"^p.toml.*{message}"):
        read(text)


def test_reading_a_problem_file_loads_no_slow_library(read):
    script = (
        "import sys; from fempde.inputs.problem_file import read_problem_file;"
        "read_problem_file(sys.argv[1]); print(*sys.modules)"
    )
    path = read(START + 'source = "erf(x)"').path
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not {"pandas", "scipy", "tifffile", "openpyxl", "dolfinx"} & set(loaded)
