"""SIGTERM as a request to stop at the next pause. This loads at once, before the libraries."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_received: list[int] = []


def _note(number: int, _: object) -> None:
    _received.append(number)


@contextmanager
def deferred_sigterm() -> Iterator[None]:
    """Within this block, which may be nested, SIGTERM is only noted."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is _note:
        yield
        return
    previous = signal.signal(signal.SIGTERM, _note)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
        _received.clear()


def sigterm_came() -> bool:
    return bool(_received)
