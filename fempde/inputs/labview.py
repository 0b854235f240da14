"""LabVIEW's measurement files (.lvm), as plain tables with the same line numbers."""

import re

from fempde.errors import InputError


def is_labview(text: str) -> bool:
    return text.startswith("LabVIEW Measurement")


def plain_table(text: str, source: str) -> str:
    """Empties the header of each segment, and fills a blank time column from X0 and Delta_X."""
    separator = "," if re.search(r"^Separator\WComma", text, re.MULTILINE) else "\t"
    mark = "," if "\nDecimal_Separator\t," in text else "."
    lines = text.split("\n")
    stated: dict[str, list[str]] = {}
    in_header, is_named, count, latest = True, False, 0, -float("inf")
    for i, line in enumerate(lines):
        first, *rest = line.split(separator)
        if first == "X_Value":
            lines[i], in_header, is_named, count = "" if is_named else line, False, True, 0
        elif in_header or first in ("Channels", "Notes"):
            stated[first] = [cell.replace(",", ".") for cell in rest if cell.strip()]
            lines[i], in_header = "", True
        elif not first and any(map(str.strip, rest)):
            try:
                (start,), (step,) = ({*map(float, stated[key])} for key in ("X0", "Delta_X"))
            except KeyError, ValueError:
                raise InputError(
                    f"{source}, row {i + 1}: the time is blank, and the header does not give the "
                    "channels one X0 and one Delta_X. Save the file with X columns."
                ) from None
            time = start + count * step
            if time <= latest:
                raise InputError(
                    f"{source}, row {i + 1}: the time is blank, and this segment's X0 is not "
                    "after the last segment. Save the file with X columns."
                )
            lines[i] = f"{time:.15e}".replace(".", mark) + line
            count, latest = count + 1, time
    if not is_named:
        raise InputError(f"{source}: no line of this LabVIEW file begins with X_Value.")
    return "\n".join(lines)
