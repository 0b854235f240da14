from functools import partial

import long_records
import numpy as np
import pytest
from long_records import DEPTHS, SOIL

import fempde
from fempde.model import plan
from fempde.runtime.job import Job

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "record",
    [partial(long_records.log, seconds=3000), partial(long_records.soil, days=3, rough=True)],
)
def test_rough_ends_get_the_spline(record):
    case = record(np.random.default_rng(0))
    result = case.fit()
    assert result.predictor.run.plan.pieces
    assert result.trusted
    assert result.parameters["D"].sd < 0.01 * case.truth["D"]
    assert abs(result.parameters["D"].mean - case.truth["D"]) < 3 * result.parameters["D"].sd


def test_a_spline_and_waves_agree_on_a_record_that_both_can_fit(monkeypatch):
    case = long_records.soil(np.random.default_rng(0), 3, absorption=0)
    monkeypatch.setattr(plan, "FEWEST_WAVES", 1000)
    by_waves = case.fit()
    monkeypatch.setattr(plan, "FEWEST_WAVES", 0)
    by_spline = case.fit()
    assert by_waves.predictor.run.plan.waves
    assert by_spline.predictor.run.plan.pieces
    one, other = by_waves.parameters["D"], by_spline.parameters["D"]
    assert abs(one.mean - other.mean) < one.sd
    assert other.sd == pytest.approx(one.sd, rel=0.3)


def test_a_week_with_gaps_covers_and_its_saved_result_predicts_with_honest_bands(tmp_path):
    result = long_records.soil(np.random.default_rng(1), 7, missing=0.05).fit()
    assert result.predictor.run.plan.pieces
    assert not result.doubts
    assert abs(result.parameters["D"].mean - SOIL) < 3 * result.parameters["D"].sd

    depths = np.array([DEPTHS[0], 0.075, 0.25])
    times, u = long_records.soil_series(np.random.default_rng(1), 7, depths=depths)
    predicted = fempde.load(result.save(tmp_path)).predict(depths, times[4:])
    errors = np.sqrt(np.square((predicted.mean - u[4:]) / predicted.sd).mean(axis=0))
    assert errors[:2] == pytest.approx([1, 1], abs=0.4)
    assert errors[2] < 3  # deep down, a week holds only a few independent errors


def test_a_long_record_goes_on_from_its_checkpoint(tmp_path):
    case = long_records.soil(np.random.default_rng(2), 7, absorption=0)
    first, again = (
        case.fit("hmc", ess=100, job=Job(checkpoint=tmp_path / "state")) for _ in range(2)
    )
    assert first.predictor.run.plan.pieces
    assert again.parameters["D"].mean == pytest.approx(first.parameters["D"].mean, rel=1e-6)
