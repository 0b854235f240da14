def pytest_xdist_auto_num_workers(config):
    """How many processes `-n auto` starts. None, so that a debugger and print work."""
    return 0
