"""Reads .msh files and meshes .geo files. gmsh sees only vetted copies, in an empty folder."""

import mmap
import pickle
import re
import struct
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.geo import copy_script
from fempde.domain.limits import MOST_CELLS, check_size
from fempde.domain.listing import Block, Listing
from fempde.domain.msh_seams import Seam, match_nodes, read_seams
from fempde.errors import InputError

_MOST_SECONDS = 1800
_HEADER = re.compile(rb"(?:\$Comments.*?\$EndComments\s+)?\$MeshFormat\s+(\S+)\s+([01])\s", re.S)
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def read_msh(path: Path) -> Listing:
    with TemporaryDirectory() as folder, path.open("rb") as file:
        # Beside the original there may be a .opt file, which gmsh would run as a script.
        copy = Path(folder) / "mesh.msh"
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = len(_BYTE_ORDER_MARK) if content[:3] == _BYTE_ORDER_MARK else 0
            version, binary = _check_msh(content, start, path)
            periodic = re.search(rb"\$Periodic\r?\n", content)
            copy.write_bytes(content[start : periodic.start() if periodic else None])
            try:
                seams = read_seams(content[periodic.end() :], version, binary) if periodic else []
            except (ValueError, OverflowError) as error:
                raise InputError(f"{path}: its $Periodic section is damaged ({error})") from None
        try:
            return _listing(_run_gmsh(copy, {}, {copy.name: path}), seams, (path,))
        except InputError:
            if version < "4" and not binary:
                _name_absent_node(copy.read_bytes(), path)
            raise


def read_geo(path: Path, options: dict[str, float] | None = None) -> Listing:
    with TemporaryDirectory() as folder:
        originals: dict[str, Path] = {}
        copy = copy_script(path, Path(folder), originals)
        reply = _run_gmsh(copy, options or {}, originals)
    seams = [
        Seam(dimension, tag, master, np.column_stack(nodes), affine)
        for dimension, tag, master, *nodes, affine in reply["seams"]
    ]
    return _listing(reply, seams, tuple(dict.fromkeys(originals.values())))


def _check_msh(content: mmap.mmap, start: int, path: Path) -> tuple[str, bool]:
    """The version, and whether it is binary. Without this header gmsh would run it as a script."""
    header = _HEADER.match(content[start : start + 65536])
    if header is None:
        raise InputError(f"{path}, line 1: not a gmsh mesh, which begins with $MeshFormat")
    version, binary = header[1].decode(errors="replace"), header[2] == b"1"
    if not re.fullmatch(r"2(\.\d)?|4(\.[01])?", version):
        raise InputError(f"{path}, line 2: format {version} is not known; save it as 4.1 or 2.2")
    for section in ("Elements", "Nodes"):
        found = re.search(rb"\$(?:Parametric)?%s\r?\n" % section.encode(), content)
        if found is None:
            raise InputError(f"{path}: it has no ${section} section")
        opening = content[found.end() : found.end() + 100].ljust(16)
        counts = re.match(rb"\s*(\d+)" if version < "4" else rb"\s*\d+\s+(\d+)", opening)
        if binary and version == "4.1":
            check_size(struct.unpack_from("=QQ", opening)[1], f"{path}, ${section}")
        elif counts:
            check_size(int(counts[1]), f"{path}, ${section}")
        if content.find(b"$End", found.end()) < 0:
            raise InputError(f"{path}: it ends in the middle of its ${section} section")
    return version, binary


def _name_absent_node(content: bytes, path: Path) -> None:
    """gmsh crashes without a word when an element of format 2 has a node that is not listed."""
    nodes, elements = (
        map(bytes.split, content.partition(name)[2].partition(b"$End")[0].splitlines()[2:])
        for name in (b"Nodes", b"$Elements")
    )
    listed = {row[0] for row in nodes if row}
    for row in elements:
        if len(row) > 3 and row[2].isdigit() and (absent := set(row[3 + int(row[2]) :]) - listed):
            element, node = (word.decode(errors="replace") for word in (row[0], min(absent)))
            raise InputError(
                f"{path}: element {element} refers to node {node}, which is not listed"
            )


def _run_gmsh(copy: Path, options: dict[str, float], originals: dict[str, Path]) -> dict[str, Any]:
    source, result = originals[copy.name], copy.with_name("reply")
    try:
        process = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("gmsh_worker.py"), result],
            input=pickle.dumps((copy, options, MOST_CELLS)),
            cwd=copy.parent,
            capture_output=True,
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{source}: gmsh had not finished after {_MOST_SECONDS} s") from None
    printed = process.stderr.decode(errors="replace")
    if result.exists():
        reply = pickle.loads(result.read_bytes())
    elif "Traceback" in printed:  # the worker failed to start: no fault of the file
        raise RuntimeError(f"gmsh could not be run:\n{printed}")
    else:
        errors = re.findall(r"Error *: (.*)", printed)
        reply = errors[0] if errors else "it is damaged: gmsh crashed on it"
    if isinstance(reply, str):
        for name, original in originals.items():
            reply = reply.replace(str(copy.with_name(name)), str(original))
        raise InputError(f"{source}: {reply.removeprefix(f'{str(source)!r}, ')}")
    return reply


def _listing(reply: dict[str, Any], seams: list[Seam], files: tuple[Path, ...]) -> Listing:
    order = np.argsort(reply["node_tags"])
    tags = reply["node_tags"][order]

    def rows(nodes: Indices) -> Indices:
        places = np.minimum(np.searchsorted(tags, nodes), len(tags) - 1)
        return np.where(tags[places] == nodes, places, -1)

    points, surfaces = reply["points"][order], reply["surfaces"]
    links = [np.empty((0, 2), dtype=int), *(rows(seam.pairs) for seam in seams)]
    # Of a transfinite surface gmsh links only the rim, so the rest is matched by position.
    for seam in seams:
        if (
            seam.dimension == 2
            and len(seam.affine) == 16
            and {seam.copy, seam.master} <= surfaces.keys()
        ):
            copies, masters = rows(surfaces[seam.copy]), rows(surfaces[seam.master])
            if len(copies) and len(masters):
                matched = match_nodes(seam, points[copies], points[masters])
                if matched is None:
                    raise InputError(
                        f"{files[0]}: the periodic surfaces {seam.copy} and {seam.master} "
                        "have different meshes"
                    )
                links.append(np.column_stack([copies, masters[matched]]))
    pairs = np.vstack(links)
    return Listing(
        points=points,
        blocks=[
            Block(_kind(name, files[0]), degree, rows(nodes), _reference(name, places), numbers)
            for name, degree, nodes, places, numbers in reply["blocks"]
        ],
        groups={tag: list(map(rows, blocks)) for tag, blocks in reply["groups"].items()},
        regions=reply["regions"],
        names=reply["names"],
        copies=pairs[(pairs >= 0).all(axis=1)],
        turns=[seam.affine.reshape(4, 4)[:3, :3] for seam in seams if len(seam.affine) == 16],
        files=files,
    )


def _kind(name: str, source: Path) -> str:
    if name not in (
        "Line",
        "Triangle",
        "Quadrilateral",
        "Tetrahedron",
        "Hexahedron",
        "Prism",
        "Pyramid",
    ):
        raise InputError(f"{source}: cells of the kind {name} are not supported")
    return "interval" if name == "Line" else name.lower()


def _reference(name: str, places: Array) -> Array:
    """gmsh's reference cells reach from -1 to 1 along some axes, and basix's from 0 to 1."""
    reference = (places - places.min(axis=0)) / np.ptp(places, axis=0)
    if name == "Pyramid":  # basix has the apex above a corner
        reference[:, :2] -= reference[:, 2:] / 2
    return reference
