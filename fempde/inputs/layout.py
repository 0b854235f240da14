"""Which column of a table holds what, and in which unit."""

import re
from dataclasses import dataclass

from fempde.errors import InputError
from fempde.inputs.column import tidy
from fempde.inputs.messages import listed, suggestion
from fempde.inputs.options import TableOptions

_USUAL_NAMES = {
    "t": ["time", "times", "timestamp", "datetime", "elapsed", "elapsedtime", "seconds", "date"],
    "x": ["position", "xpos", "posx", "xposition", "positionx"],
    "y": ["ypos", "posy", "yposition", "positiony"],
    "z": ["zpos", "posz", "zposition", "positionz"],
    "u": ["value", "reading", "temperature", "temp", "concentration", "intensity"],
    "sd": ["sigma", "std", "stdev", "stddev"],
}
_UNITS = {
    **{unit: unit for unit in ["s", "ms", "us", "ns", "min", "h", "d", "%", "mk", "k", "c", "f"]},
    **{unit: unit for unit in ["m", "km", "cm", "mm", "um", "nm", "in", "ft", "px"]},
    **{"sec": "s", "seconds": "s", "minutes": "min", "hours": "h", "days": "d"},
    **{"\u03bcm": "um", "\u03bcs": "us", "degc": "c", "degf": "f", "\u00b0c": "c", "\u00b0f": "f"},
}


def split_unit(header: str) -> tuple[str, str | None]:
    """("x", "mm") from "x (mm)", "x [mm]", "x / mm" or "x_mm". An unknown unit is None."""
    if found := re.fullmatch(r"([^(\[]+)[(\[](.*)[)\]]", header):
        return found[1].strip(), _UNITS.get(found[2].strip().casefold())
    found = re.fullmatch(r"(.+?)(?: in |[ _/,]+)([^ _/,]+)", header)
    if found and found[2].casefold() in _UNITS:
        return found[1], _UNITS[found[2].casefold()]
    return header, None


def _plain(header: str) -> str:
    return re.sub(r"[ _/.-]", "", split_unit(header)[0].casefold())


@dataclass(frozen=True)
class Layout:
    """Columns by number: one or two for the time, and the others by role or by sensor."""

    time: tuple[int, ...]
    others: dict[str, int]

    @property
    def used(self) -> list[int]:
        return [*self.time, *self.others.values()]


def clean_header(cells: list[str]) -> list[str]:
    return [" ".join(tidy(cell[:200]).split()) for cell in cells]


def find_layout(header: list[str], options: TableOptions, with_values: bool, place: str) -> Layout:
    """Finds the columns, or refuses with a message that begins with `place`."""
    named = options.columns.model_dump(exclude_none=True) if options.columns else {}
    time = tuple(_named(header, name, place) for name in named.pop("t", ()))
    if options.sensors:
        others, roles = {name: _named(header, name, place) for name in options.sensors}, []
    else:
        roles = ["x", "y", "z", "u", "sd"] if with_values else ["x", "y", "z"]
        others = {role: _named(header, named[role], place) for role in roles if role in named}

    free = {i: name for i, name in enumerate(header) if i not in (*time, *others.values())}
    usual = {role: _usual(free, role) for role in ("t", *roles) if role not in others}
    capital = [i for i, name in free.items() if split_unit(name)[0] == "T"]
    if capital and (time or set(usual["t"]) - set(capital)):  # beside a time, T is a temperature
        usual["t"] = [i for i in usual["t"] if i not in capital]
        if usual.get("u") == []:
            usual["u"] = capital
    if not time and sorted(_plain(header[i]) for i in usual["t"]) == ["date", "time"]:
        time = tuple(sorted(usual["t"], key=lambda i: _plain(header[i])))
    if time:
        del usual["t"]

    for role, matches in usual.items():
        fix = f'Name it in [data], as in columns = {{ {role} = "..." }}.'
        if len(matches) > 1:
            names = listed(repr(header[i]) for i in matches)
            raise InputError(f"{place}: more than one column could be {role}: {names}. {fix}")
        if matches and role == "t":
            time = (matches[0],)
        elif matches:
            others[role] = matches[0]
        elif role in "txu" or (role == "y" and ("z" in others or usual["z"])):
            if role == "x":
                fix += " With one column a sensor, give positions: sensors = { T1 = 0.1, ... }."
            raise InputError(f"{place}: no column {role} among {listed(map(repr, header))}. {fix}")
    layout = Layout(time, {key: others[key] for key in options.sensors or roles if key in others})
    if len(set(layout.used)) < len(layout.used):
        raise InputError(f"{place}: one column is named for two purposes.")
    return layout


def _usual(free: dict[int, str], role: str) -> list[int]:
    exact = [i for i, name in free.items() if split_unit(name)[0] == role]
    return exact or [i for i, name in free.items() if _plain(name) in (role, *_USUAL_NAMES[role])]


def _named(header: list[str], name: str, place: str) -> int:
    name = " ".join(name.split())
    stems = [split_unit(cell)[0] for cell in header]
    for fold in (str, str.casefold):
        for cells in (header, stems):
            matches = [i for i, cell in enumerate(cells) if fold(cell) == fold(name)]
            if len(matches) > 1:
                raise InputError(f"{place}: more than one column is called {name!r}.")
            if matches:
                return matches[0]
    raise InputError(f"{place}: no column {name!r}. {suggestion(name, filter(None, header))}")


def check_units(header: list[str], layout: Layout, wide: bool, source: str) -> tuple[str, ...]:
    """Refuses units that disagree, and notes any that are not seconds and metres."""
    units = {key: split_unit(header[i])[1] for key, i in layout.others.items()}
    if not wide and {units.get("u"), units.get("sd")} == {"c", "k"}:
        del units["sd"]  # a spread is the same in both
    for group in [list(units)] if wide else [["x", "y", "z"], ["u", "sd"]]:
        stated = [key for key in group if units.get(key)]
        if len({units[key] for key in stated}) > 1:
            names = listed(repr(header[layout.others[key]]) for key in stated)
            raise InputError(f"{source}: the units of {names} differ. Convert them to one.")
    scales = [layout.time[-1]] if wide else [layout.time[-1], layout.others["x"]]
    unusual = [header[i] for i in scales if split_unit(header[i])[1] not in (None, "s", "m")]
    if not unusual:
        return ()
    return (f"Units are not converted: results are in those of {listed(map(repr, unusual))}.",)
