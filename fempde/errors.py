"""The two ways in which a run ends early on purpose."""


class InputError(ValueError):
    """Something that the user supplied is wrong. The message names the place and the cause."""


class Stopped(Exception):
    """Time ran out or a signal came. A checkpoint holds the work done so far."""
