import os
import signal

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fempde.errors import InputError, Stopped
from fempde.runtime import checkpoint
from fempde.runtime.job import Job

INPUTS = {"the readings": "a", "the prior": "b", "the seed": "0"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out" / "checkpoint.npz"


def save(path, state):
    job = Job(checkpoint=path)
    job.restore(INPUTS)
    job.pause(lambda: state, save=True)


def restore(path, inputs=INPUTS):
    return Job(checkpoint=path).restore(inputs)


def test_a_state_comes_back_bit_for_bit(path):
    generator = np.random.default_rng(1)
    matrix = np.asfortranarray(generator.normal(size=(3, 4)))
    plain = {"array": 0.1 + 0.2, 3: [None, True, "é", (2**127, -np.inf)], "one": np.float32(0.1)}
    save(path, {"chains": [{"x": matrix}], "random": generator.bit_generator.state, "plain": plain})

    state = restore(path)
    assert state["chains"][0]["x"].tobytes("A") == matrix.tobytes("A")
    assert repr(state["plain"]) == repr(plain)
    resumed = np.random.default_rng()
    resumed.bit_generator.state = state["random"]
    assert resumed.random() == generator.random()


def test_other_inputs_are_refused_by_name(path):
    save(path, {})
    with pytest.raises(InputError, match="inputs: the readings and the seed changed"):
        restore(path, INPUTS | {"the readings": "c", "the seed": "1"})


@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_a_truncated_checkpoint_is_refused(path, kept):
    save(path, {"x": np.arange(100.0)})
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(InputError, match="damaged"):
        restore(path)


def test_a_later_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoint, "FORMAT", 99)
        save(path, {})
    with pytest.raises(InputError, match="has format 99"):
        restore(path)


def test_a_later_version_resumes_and_sets_aside_without_replacing_anything(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "__version__", "0.7")
    copies = []
    for step in 1, None, 2:
        if step:
            save(path, {"step": step})
        with monkeypatch.context() as later:
            later.setattr(checkpoint, "__version__", "0.8")
            job = Job(checkpoint=path)
            assert job.restore(INPUTS) == {"step": step or 1}
            copies.append(job.set_aside())
    assert [each.stem for each in copies] == ["checkpoint-0.7"] * 2 + ["checkpoint-0.7-2"]
    assert [restore(each)["step"] for each in copies] == [1, 1, 2]


def test_a_second_job_cannot_use_the_checkpoint_until_the_first_ends(path):
    with Job(checkpoint=path), pytest.raises(InputError, match="in use"), Job(checkpoint=path):
        pass
    with Job(checkpoint=path):
        pass
    assert not list(path.parent.iterdir())


def test_a_stop_with_nothing_new_keeps_what_was_saved(path):
    for saved in None, {"step": 7}:
        if saved:
            save(path, saved)
        job = Job(checkpoint=path, max_time=0)
        job.restore(INPUTS)
        with pytest.raises(Stopped):
            job.pause(lambda: None)
        assert path.exists()
        assert restore(path) == saved


def test_an_unwritable_folder_is_found_before_the_work(path):
    path.parent.touch()
    with pytest.raises(InputError, match="cannot be written"):
        restore(path)


def test_the_state_is_not_built_until_a_checkpoint_is_due(path):
    Job(checkpoint=path).pause(pytest.fail)


def test_the_time_limit_saves_and_stops(path):
    job = Job(checkpoint=path, max_time=0)
    assert job.restore(INPUTS) is None
    with pytest.raises(Stopped, match="time limit"):
        job.pause(lambda: {"step": 7})
    assert restore(path) == {"step": 7}


def test_sigterm_saves_and_stops_and_its_handler_is_given_back(path):
    before = signal.getsignal(signal.SIGTERM)
    with Job(checkpoint=path) as job, pytest.raises(Stopped, match="SIGTERM"):
        job.restore(INPUTS)
        signal.raise_signal(signal.SIGTERM)
        job.pause(lambda: {"step": 7})
    assert restore(path) == {"step": 7}
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(("chosen", "threads"), [("", 1), ("2", 2)])
def test_blas_has_one_thread_unless_the_user_chose(monkeypatch, chosen, threads):
    for name in "OMP", "OPENBLAS", "MKL":
        monkeypatch.setenv(f"{name}_NUM_THREADS", chosen)
    with threadpool_limits(2), Job():
        assert {pool["num_threads"] for pool in threadpool_info()} == {threads}
