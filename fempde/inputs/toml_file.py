"""TOML files read into frozen pydantic models, with one plain message for any fault."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from fempde.errors import InputError
from fempde.inputs.files import read_text
from fempde.inputs.formula import Formula
from fempde.inputs.messages import listed, shown, suggestion

type Location = tuple[str | int, ...]

_QUOTED_OR_SPACE = re.compile(r"""("[^"\n]*"|'[^'\n]*')|[\u00a0\u202f]""")


class Section(BaseModel):
    """A table of a TOML file. A validator refuses a value by raising ValueError(cause)."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    @classmethod
    def known_keys(cls) -> list[str]:
        keys: list[str] = []
        for name, field in cls.model_fields.items():
            alias = field.validation_alias
            keys += map(str, alias.choices) if isinstance(alias, AliasChoices) else [name]
        return keys

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any, info: ValidationInfo) -> Any:
        known = cls.known_keys()
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                is_section = issubclass(cls, Document) and isinstance(table[key], dict)
                hint = suggestion(key, known)
                homes = _sections_with(key, (info.context or {}).get("model", cls))
                if homes and not is_section:
                    hint = f"It belongs in {' or '.join(homes)}."
                raise ValueError(f"unknown {'section' if is_section else 'key'} {key!r}. {hint}")
        return table

    def given(self, model: type[Section]) -> dict[str, Any]:
        """Those keys of `model` that were stated, with their values."""
        return {key: getattr(self, key) for key in self.model_fields_set & set(model.model_fields)}

    @property
    def files(self) -> tuple[Path, ...]:
        """Each existing file that this section reads."""
        return tuple(dict.fromkeys(_files(dict(self))))

    def require_one_of(self, *keys: str) -> None:
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) != 1:
            found = f", not {' and '.join(given)}" if given else ""
            raise ValueError(f"give one of {listed(keys)}{found}.")


class Document(Section):
    """The top level of a file, which knows where it came from."""

    _path: Path = PrivateAttr()

    @property
    def path(self) -> Path:
        return self._path

    @property
    def files(self) -> tuple[Path, ...]:
        """This file, and each existing file that it names."""
        return tuple(dict.fromkeys([self.path, *super().files]))


def _files(value: Any) -> Iterator[Path]:
    if isinstance(value, Section):
        yield from value.files
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files(item)
    elif isinstance(value, Path) and value.is_file():
        yield value


def read_toml[Model: Section](path: str | Path, model: type[Model]) -> Model:
    """The file as a `model`, or an InputError that names the file, the key and the cause."""
    path = Path(path)
    # Text copied from a web page has non-breaking spaces, which TOML allows only in quotes.
    text = _QUOTED_OR_SPACE.sub(lambda found: found[1] or " ", read_text(path, megabytes=1))
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() in {".csv", ".tsv", ".geo", ".msh", ".xdmf", ".vtu"}:
            raise InputError(
                f"{path.name} is not a problem file, which is TOML and names the mesh and the "
                "readings. `fempde init` starts one."
            ) from None
        raise InputError(f"{path.name}{_explain_syntax(str(error), text)}") from None
    try:
        result = model.model_validate(table, context={"folder": path.parent, "model": model})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{_place(path, first['loc'], model)}: {explain(first)}") from None
    if isinstance(result, Document):
        result._path = path.resolve()
    for location, value in leaves(result):
        if isinstance(value, Formula):
            value.where = _place(path, location, model)
    return result


def leaves(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Every plain value inside a section, with the keys that lead to it."""
    if isinstance(value, Section | dict | tuple):
        for key, item in enumerate(value) if isinstance(value, tuple) else dict(value).items():
            yield from leaves(item, (*location, key))
    else:
        yield location, value


def _sections(model: type[Section]) -> dict[str, type[Section]]:
    return {
        name: kind
        for name, field in model.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, Section)
    }


def _sections_with(key: str, model: type[Section]) -> list[str]:
    return [f"[{name}]" for name, kind in _sections(model).items() if key in kind.known_keys()]


def _place(path: Path, location: Location, model: type[Section]) -> str:
    keys = [key for key in location if isinstance(key, str)]
    section = f"[{keys.pop(0)}] " if keys and keys[0] in _sections(model) else ""
    return f"{path.name}, {section}{'.'.join(keys)}".rstrip(", ")


def explain(error: ErrorDetails) -> str:
    value, context = error["input"], error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            return "this is missing."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", context["expected"])
            return f"{shown(value)} is unknown. {suggestion(str(value), choices)}".rstrip()
        case "model_type" | "dict_type":
            return f"must be a table of keys, not {shown(value)}."
        case "tuple_type" | "list_type":
            return f"must be a list in square brackets, not {shown(value)}."
    cause = re.sub(r"^\w+ should", "must", error["msg"]).replace(" after validation", "")
    return f"{cause}." if ", not " in cause else f"{cause}, not {shown(value)}."


def _explain_syntax(message: str, text: str) -> str:
    lines = text.rstrip().split("\n")
    found = re.search(r"at line (\d+)", message)
    number = min(int(found[1]), len(lines)) if found else len(lines)
    line = lines[number - 1].strip()
    cause = re.sub(r" \(at .*\)", "", message)
    hints = {
        r"[\u2018\u2019\u201c\u201d]": "Use straight quotation marks.",
        r"\u200b": "Remove the invisible space.",
        r"\\": "Write paths with / in place of \\.",
        r"=\s*-?\d+,\d": "Write decimals with a point.",
        r"[=\[,]\s*-?(\.\d|\d+\.(?!\d))": "A decimal point needs a digit on each side.",
        r"=\s*(True|False|TRUE|FALSE)": "Write true and false in lower case.",
        r"=\s*[^\s\"'\[{][^\"'#]*[a-df-zA-DF-Z*^]": "Formulas and names go in quotation marks.",
    }
    hint = next((hint for pattern, hint in hints.items() if re.search(pattern, line)), "")
    if "overwrite" in cause or "twice" in cause:
        cause, hint = "this is given twice", ""
    return f", line {number}: {shown(line)} is not valid TOML: {cause}. {hint}".rstrip()
