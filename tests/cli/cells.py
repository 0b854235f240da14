"""Raw stacks of a bleached sample, from a finite-difference solver that is not fempde's."""

import numpy as np
import tifffile

PIXEL, INTERVAL, D, DARK, BEFORE = 0.5, 0.25, 1.0, 100, 4


def disk(shape, row, column, radius):
    rows, columns = np.indices(shape) + 0.5
    return np.hypot(rows - row, columns - column) < radius


def write_stack(path, inside, spot, *, frames=20, seed=0):
    """Counts of a sample that fills `inside`, bleached around the pixel `spot`."""
    rows, columns = np.indices(inside.shape) + 0.5
    u = inside * (1 - 0.7 * np.exp(-((rows - spot[0]) ** 2 + (columns - spot[1]) ** 2) / 30))
    stack, steps = [1.0 * inside] * BEFORE, 40
    for _ in range(frames):
        stack.append(u.copy())
        for _ in range(steps):
            across = np.diff(u, axis=1) * (inside[:, 1:] & inside[:, :-1])
            down = np.diff(u, axis=0) * (inside[1:] & inside[:-1])
            gain = np.diff(across, axis=1, prepend=0, append=0)
            gain += np.diff(down, axis=0, prepend=0, append=0)
            u += D * INTERVAL / steps / PIXEL**2 * gain
    light = 4000 * (1 + 0.2 * columns / inside.shape[1])
    counts = DARK + np.random.default_rng(seed).poisson(light * np.array(stack))
    tifffile.imwrite(path, counts.astype("uint16"), photometric="minisblack")
