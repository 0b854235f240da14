"""A small problem whose solution is known: a cosine on a ring, with constant absorption."""

from pathlib import Path

import numpy as np
import pandas as pd

THETA, ABSORPTION, NOISE = 0.1, 1.0, 0.01

TEXT = f"""
[domain]
box = [[0, 1]]
periodic = true

[equation]
initial = "2 + cos(2*pi*x)"
horizon = 1.0

[data]
file = "readings.csv"
noise = {NOISE}

[truth]
theta = {THETA}
absorption = {ABSORPTION}

[design]
points = "readings.csv"
noise = {NOISE}
"""
CONSTANT_F = "[truth]", '[prior]\nabsorption = "constant"\n[truth]'  # an edit for quick fits


def exact(t, x):
    wave = np.exp(-2 * np.pi**2 * THETA * t) * np.cos(2 * np.pi * x)
    return np.exp(-ABSORPTION * t) * (2 + wave)


def write(*edits):
    """Writes ring.toml, with each (old, new) replaced, and its readings in a shuffled order."""
    text = TEXT
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    Path("ring.toml").write_text(text)
    generator = np.random.default_rng(0)
    t, x = generator.permutation(np.mgrid[1:21, 0:25].reshape(2, -1), axis=1) / [[20], [25]]
    u = exact(t, x) + NOISE * generator.normal(size=len(t))
    pd.DataFrame({"t": t, "x": x, "u": u}).to_csv("readings.csv", index=False)
