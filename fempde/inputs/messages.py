"""Phrases that several readers' messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them when none is near."""
    known = list(known)
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word[:100].lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from {listed(known)}." if known else ""


def listed(words: Iterable[str], most: int = 20) -> str:
    words = list(words)
    return ", ".join(words[:most]) + (", ..." if len(words) > most else "")


def shown(value: object, most: int = 60) -> str:
    """A value as a message quotes it: on one line, and short."""
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= most else text[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
