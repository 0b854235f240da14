"""Vets a .geo script. gmsh's language can run programs and write files; a mesh needs neither."""

import re
import shutil
from pathlib import Path
from typing import NoReturn

from fempde.errors import InputError

_MOST_FILES = 100
_MOST_BYTES = 50_000_000
_CAD = (".step", ".stp", ".brep", ".iges", ".igs")
_LOADERS = ("Include", "Merge", "ShapeFromFile")
_FORBIDDEN = {
    "run a program": "System SystemCall NonBlockingSystemCall ExternalProcess CommandLine "
    "OnelabRun Solver SendToServer Plugin",
    "write a file": "Save Print CreateDir RenameFile DeleteFile SetName",
    "hide a command": "StringToName S2N MergeWithBoundingBox",
    "stop or pause gmsh": "Exit Sleep",
}
_REASONS = {word: reason for reason, words in _FORBIDDEN.items() for word in words.split()}
_STRING = r""""[^"]*"|'[^']*'"""
_COMMENT_OR_STRING = re.compile(rf"//[^\n]*|/\*.*?(?:\*/|\Z)|{_STRING}", re.S)
_TOKEN = re.compile(rf"{_STRING}|[A-Za-z_]\w*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\S", re.ASCII)
_BLOCK_END = re.compile("EndIf|Else|EndFor|Return")


def copy_script(path: Path, folder: Path, originals: dict[str, Path]) -> Path:
    """Copy a harmless script and the files that it loads, noting where each copy came from."""
    copy = _new_copy(path, folder, originals, ".geo")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path}: a script may have at most {_MOST_BYTES:,} bytes")
    # gmsh never sees the comments, so it cannot disagree about where they end.
    text = _COMMENT_OR_STRING.sub(_blank_comment, path.read_text("utf-8-sig", "replace"))
    text = _without_output(text.replace("\N{NO-BREAK SPACE}", " "))  # as copied from a web page
    tokens = list(_TOKEN.finditer(text))
    words = [token[0] for token in tokens] + [""] * 3

    def refuse(index: int, fault: str) -> NoReturn:
        line = text.count("\n", 0, tokens[index].start()) + 1
        raise InputError(f"{path}, line {line}: {fault}")

    # When gmsh skips a block it ignores quotes, and may resume in the middle of a string.
    strings = [index for index, word in enumerate(words) if word.startswith(('"', "'"))]
    if any(_BLOCK_END.search(words[index]) for index in strings):
        for index in strings:
            if ";" in words[index]:
                refuse(index, "this string could hide a command")

    pieces, copied = [], 0
    for index, word in enumerate(words[:-3]):
        if reason := _danger(words, index):
            refuse(index, f"{word} could {reason}, which a mesh script may not do; remove it")
        if word in ('"', "'"):
            refuse(index, "a string is never closed")
        if word in _LOADERS:
            at = index + 1 + (words[index + 1] in ("(", "["))
            if not words[at].startswith(('"', "'")) or words[at + 1] not in (";", ")", "]"):
                refuse(index, f"{word} must be given a file name in quotes")
            loaded = path.parent / words[at][1:-1]
            if not loaded.is_file():
                refuse(index, f"there is no file {loaded}")
            if word != "Include" and loaded.suffix.lower() in _CAD:
                name = _new_copy(loaded, folder, originals, loaded.suffix.lower())
                shutil.copyfile(loaded, name)
            elif word == "Include" or loaded.suffix.lower() == ".geo":
                name = copy_script(loaded, folder, originals)
            else:
                refuse(index, f"{word} may load only .geo, {', '.join(_CAD)} files")
            pieces += [text[copied : tokens[at].start()], f'"{name.name}"']
            copied = tokens[at].end()
    copy.write_text("".join([*pieces, text[copied:], "\n"]), "utf-8")
    return copy


def _without_output(text: str) -> str:
    """The script with blanks for the statements that save or print the mesh, and a last Exit."""
    tokens = list(_TOKEN.finditer(text))
    pieces, copied, start = [], 0, None
    for index, token in enumerate(tokens):
        last_exit = token[0] == "Exit" and index == len(tokens) - 2
        if start is None and (token[0] in ("Save", "Print") or last_exit):
            start = token.start()
        elif start is not None and token[0] == ";":
            pieces += [text[copied:start], " " + "\n" * text.count("\n", start, token.end())]
            copied, start = token.end(), None
    return "".join([*pieces, text[copied:]])


def _danger(words: list[str], index: int) -> str | None:
    """What the word at this place could do beyond describing a mesh."""
    word = words[index]
    if word.endswith("FileName") and words[index - 1] == ".":
        return "read or write a file"
    if word in ("Printf", "Warning", "Error"):
        depth = 0
        for later in range(index + 1, len(words)):
            depth += (words[later] in ("(", "[")) - (words[later] in (")", "]"))
            if depth <= 0:
                return "write a file" if ">" in words[later + 1 : later + 2] else None
    return _REASONS.get(word)


def _new_copy(path: Path, folder: Path, originals: dict[str, Path], suffix: str) -> Path:
    if len(originals) >= _MOST_FILES:
        raise InputError(f"{path}: it includes itself, or more than {_MOST_FILES} files are loaded")
    name = f"part{len(originals)}{suffix}"
    originals[name] = path
    return folder / name


def _blank_comment(match: re.Match[str]) -> str:
    return " " + "\n" * match[0].count("\n") if match[0].startswith("/") else match[0]
