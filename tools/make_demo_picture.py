"""Draws docs/demo.png from the default demo: `./run python tools/make_demo_picture.py`."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import fempde
from fempde.cli.demo_list import DEMOS
from fempde.cli.main import execute
from fempde.inputs.problem_file import read_problem_file
from fempde.report.canvas import png
from fempde.results.findings import Truth
from fempde.workflows.from_file import truth_of

TARGET = Path(__file__).parents[1] / "docs" / "demo.png"
WIDTH = 1600


def main() -> None:
    with TemporaryDirectory() as folder:
        if status := execute(["demo", "--out", folder]):
            raise SystemExit(status)
        truth = truth_of(read_problem_file(DEMOS[0].path, data_must_exist=False))
        result = replace(fempde.load(folder), truth=Truth(**truth))
    figures = result.plot_theta(), result.plot_absorption(), result.plot_true_absorption()
    panels = [Image.open(BytesIO(png(figure))) for figure in figures]
    width, height = panels[0].size
    row = Image.new("RGB", (len(panels) * width, height))
    for place, panel in enumerate(panels):
        row.paste(panel, (place * width, 0))
    row.thumbnail((WIDTH, height), Image.Resampling.LANCZOS)
    # A palette halves the file. Refining it keeps the colour maps free of bands.
    row.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=20).save(TARGET, optimize=True)


if __name__ == "__main__":
    main()
