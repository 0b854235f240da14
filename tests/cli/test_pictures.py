"""The domain and the equation that a stack of images and its mask imply."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from cli.cells import BEFORE, DARK, INTERVAL, PIXEL, D, disk, write_stack

import fempde
from fempde.inputs.problem_file import read_problem_file
from fempde.workflows import from_file
from fempde.workflows.runs import experiments_of

SHAPE = 24, 32
CELL = disk(SHAPE, 12, 14, 10)
KEYS = {"pixel_size": PIXEL, "frame_interval": INTERVAL, "prebleach": BEFORE, "dark": DARK}
DATA = '[data]\nfile = "stack.tif"\n' + "".join(f"{k} = {v}\n" for k, v in KEYS.items())
MASKED = '[domain]\nmask = "cell.tif"\n'


def experiment(text, mask=CELL):
    write_stack("stack.tif", np.ones(SHAPE, bool), (12, 14), frames=4)
    tifffile.imwrite("cell.tif", mask.astype("uint8"))
    Path("p.toml").write_text(text)
    file = read_problem_file("p.toml")
    problem = from_file.problem_of(file, from_file.domain_for(file))
    return experiments_of(problem, from_file.readings_of(file), None)[0]


def inferred(found):
    return [each.name for each in found.equation.of_kind("inferred")]


def test_a_stack_alone_gives_its_frame_with_an_open_boundary():
    found = experiment(DATA + "origin = [3, 5]\n")
    assert found.domain.bounds.tolist() == [[3, 19], [5, 17]]
    assert found.equation.initial is None and inferred(found) == [None]
    assert not inferred(experiment(DATA + '[equation]\nboundary = "no-flux"'))
    one_wall = experiment(DATA + '[equation]\nboundary = { left = "no-flux" }')
    assert inferred(one_wall) == ["right", "bottom", "top"]
    assert not inferred(experiment(DATA + "[domain]\nbox = [[0, 16], [0, 12]]"))


@pytest.mark.parametrize("text", [MASKED + DATA, DATA + 'mask = "cell.tif"\n'])
def test_a_mask_gives_a_closed_outline_without_its_specks(text):
    found = experiment(text, CELL | disk(SHAPE, 2, 30, 1))
    assert found.domain.mesh().measure == pytest.approx(np.pi * 5**2, rel=0.02)
    assert len(found.raw.sensors) == len(found.raw.camera.brightness) == CELL.sum()
    assert not inferred(found)
    found.located(found.domain.mesh())


def test_a_crop_opens_the_mask_where_it_cuts_it():
    found = experiment(MASKED + DATA + "crop = [[14, 32], [0, 24]]\norigin = [7, 0]\n")
    assert found.domain.bounds == pytest.approx(np.array([[7, 12], [1, 11]]), abs=0.15)
    assert inferred(found) == ["frame"]


def test_a_label_chooses_one_of_two_cells_that_touch():
    labels = CELL * (1 + (np.arange(32) >= 14))
    with pytest.raises(fempde.InputError, match=r"cell.tif labels 2 cells.*label = 1"):
        experiment(MASKED + DATA, labels)
    found = experiment(MASKED + "label = 2\n" + DATA, labels)
    assert len(found.raw.sensors) == (labels == 2).sum() and found.raw.sensors[:, 0].min() > 7


@pytest.mark.parametrize(
    "text, mask, message",
    [
        (MASKED + DATA, CELL[1:], r"cell.tif has shape \(23, 32\), but a frame of stack.tif"),
        (MASKED + DATA, 0 * CELL, "cell.tif is empty"),
        (MASKED + DATA, disk(SHAPE, 9, 6, 5) | disk(SHAPE, 9, 22, 5), "cell.tif has 2 separate"),
        (MASKED + "label = 3\n" + DATA, CELL, "cell.tif has no label 3. It has 1"),
        (MASKED + "pixel_size = 1\n" + DATA, CELL, r"pixel_size belongs in \[data\]"),
        (MASKED + "[equation]\ninitial = 1", CELL, "a mask needs a pixel_size"),
    ],
)
def test_bad_masks(text, mask, message):
    with pytest.raises(fempde.InputError, match=message):
        experiment(text, mask)


def test_a_mask_without_a_stack_has_its_own_scale():
    tifffile.imwrite("cell.tif", CELL.astype("uint8"))
    Path("p.toml").write_text(MASKED + "pixel_size = 2\norigin = [1, 0]\n[equation]\ninitial = 1")
    bounds = from_file.domain_for(read_problem_file("p.toml")).bounds
    assert bounds == pytest.approx(np.array([[9, 49], [4, 44]]), abs=0.6)


def test_python_gives_the_same_problem():
    found = experiment(MASKED + DATA, disk(SHAPE, 12, 4, 10))
    readings = fempde.Observations.read("stack.tif", mask="cell.tif", **KEYS)
    problem = fempde.Problem.from_images(readings)
    assert inferred(problem) == inferred(found) == ["frame"]
    assert (problem.domain.bounds == found.domain.bounds).all()


@pytest.mark.slow
def test_three_cells_share_one_diffusivity(command):
    for index, name in enumerate("abc"):
        Path(name).mkdir()
        cell = disk((32, 32), 16, 16, 12 + index)
        write_stack(f"{name}/stack.tif", cell, (16, 13 + 2 * index), seed=index)
        tifffile.imwrite(f"{name}/cell.tif", 255 * cell.astype("uint8"))
        Path(name, "p.toml").write_text(MASKED + DATA + '[prior]\nabsorption = "constant"')
    done = command("fit a/p.toml b/p.toml c/p.toml --method laplace --json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert abs(summary["D"]["mean"] - D) < 3 * summary["D"]["sd"] < 0.15 * D
    assert len(summary["runs"]) == 3
