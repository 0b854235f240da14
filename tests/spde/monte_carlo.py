"""Targets that hold when a figure is within three of its own standard errors of them."""

import numpy as np


def assert_mean(samples, target, name="mean"):
    error = np.std(samples, ddof=1) / np.sqrt(len(samples))
    print(f"{name}: {np.mean(samples):.5g} +- {error:.2g}, target {target:.5g}")
    assert abs(np.mean(samples) - target) < 3 * error


def assert_variance(samples, target, name="variance"):
    assert_mean((samples - np.mean(samples)) ** 2 / target, 1, f"{name} over theory")


def assert_covers(hits, name="coverage"):
    print(f"{name}: {np.mean(hits):.4f}")
    assert np.mean(hits) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(hits))


def covers(interval, truth):
    return (interval[0] <= truth) & (truth <= interval[1])
