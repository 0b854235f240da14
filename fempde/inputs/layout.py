"""Which column of a table holds what, and in which unit."""

import re
from dataclasses import dataclass, field

from fempde.errors import InputError
from fempde.inputs.column import tidy
from fempde.inputs.messages import listed, suggestion
from fempde.inputs.options import TableOptions
from fempde.inputs.units import Units, split_unit

_USUAL_NAMES = {
    "t": [
        "time",
        "times",
        "timestamp",
        "datetime",
        "elapsed",
        "elapsedtime",
        "seconds",
        "date",
        "xvalue",
    ],
    "x": ["position", "xpos", "posx", "xposition", "positionx"],
    "y": ["ypos", "posy", "yposition", "positiony"],
    "z": ["zpos", "posz", "zposition", "positionz"],
    "u": ["value", "reading", "temperature", "temp", "concentration", "intensity"],
    "sd": ["sigma", "std", "stdev", "stddev"],
}
_RADII = ("r", "radius", "radialposition", "radialdistance")


def _plain(header: str) -> str:
    return re.sub(r"[ _/.-]", "", split_unit(header)[0].casefold())


@dataclass(frozen=True)
class Layout:
    """Columns by number: one or two for the time, and the others by role or by sensor.

    Where the time column is repeated, `own_times` has the one to the left of each sensor.
    """

    time: tuple[int, ...]
    others: dict[str, int]
    own_times: dict[str, int] = field(default_factory=dict)

    @property
    def used(self) -> list[int]:
        return [*self.time, *self.others.values(), *({*self.own_times.values()} - {*self.time})]


def clean_header(cells: list[str]) -> list[str]:
    return [" ".join(tidy(cell[:200]).split()) for cell in cells]


def find_layout(header: list[str], options: TableOptions, with_values: bool, place: str) -> Layout:
    """Finds the columns, or refuses with a message that begins with `place`."""
    named = options.columns.model_dump(exclude_none=True) if options.columns else {}
    time = tuple(_time_column(header, name, options, place) for name in named.pop("t", ()))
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
    if usual.get("x") == [] and (radii := [i for i in free if _plain(header[i]) in _RADII]):
        if not options.radial:
            raise InputError(
                f'{place}: {header[radii[0]]!r} is a radius, so give geometry = "cylinder" or '
                '"sphere" in [domain]. In Python, give it to Problem, and read with radial=True.'
            )
        usual["x"] = radii
        if usual.get("y") == [] and "z" in usual:  # a cylinder's axis
            usual["y"], usual["z"] = usual["z"], []
    if not time and sorted(_plain(header[i]) for i in usual["t"]) == ["date", "time"]:
        time = tuple(sorted(usual["t"], key=lambda i: _plain(header[i])))
    if not time and options.sensors and len({header[i] for i in usual["t"]}) == 1:
        time = (usual["t"][0],)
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
            if role == "t":
                fix += ' A column without a name goes by its number: t = "1".'
            if role == "x":
                fix += " With one column a sensor, give positions: sensors = { T1 = 0.1, ... }."
            raise InputError(f"{place}: no column {role} among {listed(map(repr, header))}. {fix}")
    others = {key: others[key] for key in options.sensors or roles if key in others}
    twins = [i for i, name in enumerate(header) if name and name == header[time[0]]]
    own_times = {}
    if options.sensors and len(time) == 1 and len(twins) > 1 and time[0] == twins[0]:
        own_times = {
            name: max((twin for twin in twins if twin < i), default=time[0])
            for name, i in others.items()
        }
    layout = Layout(time, others, own_times)
    if len(set(layout.used)) < len(layout.used):
        raise InputError(f"{place}: one column is named for two purposes.")
    return layout


def _usual(free: dict[int, str], role: str) -> list[int]:
    exact = [i for i, name in free.items() if split_unit(name)[0] == role]
    return exact or [i for i, name in free.items() if _plain(name) in (role, *_USUAL_NAMES[role])]


def _time_column(header: list[str], name: str, options: TableOptions, place: str) -> int:
    if options.sensors and name in header:
        return header.index(name)
    if name.isdecimal() and name not in header and 0 < int(name) <= len(header):
        return int(name) - 1
    return _named(header, name, place)


def _named(header: list[str], name: str, place: str) -> int:
    name = clean_header([name])[0]
    stems = [split_unit(cell)[0] for cell in header]
    for fold in (str, str.casefold):
        for cells in (header, stems):
            matches = [i for i, cell in enumerate(cells) if fold(cell) == fold(name)]
            if len(matches) > 1:
                raise InputError(f"{place}: more than one column is called {name!r}.")
            if matches:
                return matches[0]
    raise InputError(f"{place}: no column {name!r}. {suggestion(name, filter(None, header))}")


def header_units(header: list[str], layout: Layout, wide: bool, source: str) -> Units:
    """The units that the header states. Those that disagree are refused."""
    units = {key: split_unit(header[i])[1] for key, i in layout.others.items()}
    if not wide and {units.get("u"), units.get("sd")} == {"\u00b0C", "K"}:
        del units["sd"]  # a spread is the same in both
    for group in [list(units)] if wide else [["x", "y", "z"], ["u", "sd"]]:
        stated = [key for key in group if units.get(key)]
        if len({units[key] for key in stated}) > 1:
            names = listed(repr(header[layout.others[key]]) for key in stated)
            raise InputError(f"{source}: the units of {names} differ. Convert them to one.")
    value = next(iter(units.values())) if wide else units.get("u")
    return Units(None if wide else units["x"], split_unit(header[layout.time[-1]])[1], value)
