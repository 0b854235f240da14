"""The result of repeating simulate and fit."""

from dataclasses import dataclass

from fempde.workflows.results.base import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyResult(Result):
    """`rows` has one entry for each n, and `replicates` one for each data set.

    A row: n, replicates, coverage, coverage_error, band_coverage, bias, bias_over_sd, sd,
    efficient_sd, sd_over_efficient, total_variation, doubted (a share), error_u, error_theta,
    error_F, rate_u and rate_parameters (the theorem's delta_n and its power).
    A replicate: n, replicate, mean, sd, lower, upper, covered, band_coverage, centre (of the
    theorem's normal law), total_variation, error_u, error_theta, error_F, trusted.
    What does not apply, such as the theorem's law under a design of sensors, is None.
    """

    kind: str  # "coverage" or "contraction"
    method: str
    theta: float
    rows: tuple[dict[str, float | None], ...]
    replicates: tuple[dict[str, float | None], ...]
