import os

import pytest


def pytest_xdist_auto_num_workers(config):
    """Two processes for the whole suite, and none for chosen files, so that a debugger works."""
    if config.args_source == pytest.Config.ArgsSource.ARGS:
        return 0
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    return min(2, os.cpu_count() or 1)
