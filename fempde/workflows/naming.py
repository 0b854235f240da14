"""Putting the right problem file's name on a refusal."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fempde.errors import InputError


@contextmanager
def naming(
    problems: Sequence[Path], *, inputs: Sequence[Path] = (), always: bool = False
) -> Iterator[None]:
    """Makes an InputError of the block name its problem file.

    One that begins "run 2:" belongs to the second of `problems`. One that names none of the
    `inputs` gets the names of them all. With `always`, for one problem file among several, the
    message begins with its path, since other folders may have files of the same names.
    """
    try:
        yield
    except InputError as error:
        message, paths = str(error), [os.path.relpath(path) for path in problems]
        if found := re.match(r"[Rr]un (\d+)(?=[:,])", message):
            raise InputError(paths[int(found[1]) - 1] + message[found.end() :]) from None
        if always:
            rest = message.removeprefix(problems[0].name)
            if paths[0] in message:
                raise
            raise InputError(paths[0] + (f": {rest}" if rest == message else rest)) from None
        if not problems or any(path.name in message for path in (*problems, *inputs)):
            raise
        names = paths if len(paths) > 1 else [problems[0].name]
        raise InputError(f"{', '.join(names)}: {message}") from None
