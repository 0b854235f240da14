"""Reads .msh files and meshes .geo files. gmsh sees only vetted copies, in an empty folder."""

import atexit
import mmap
import os
import pickle
import re
import signal
import struct
import sys
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.geo import copy_script
from fempde.domain.limits import MOST_CELLS, MOST_LISTED, check_size
from fempde.domain.listing import Block, Listing
from fempde.domain.msh_seams import Seam, read_seams
from fempde.domain.topology import matching
from fempde.errors import InputError

_MOST_SECONDS = 1800
_HEADER = re.compile(rb"(?:\$Comments.*?\$EndComments\s+)?\$MeshFormat\s+(\S+)\s+([01])\s", re.S)
_NOT_FOR_GMSH = re.compile(rb"\$(?:Periodic|NodeData|ElementData|ElementNodeData)\r?\n")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_KINDS = ("Line", "Triangle", "Quadrilateral", "Tetrahedron", "Hexahedron", "Prism", "Pyramid")
_idle: dict[int, Popen[bytes]] = {}  # the worker that awaits requests, by the process that made it


def read_msh(path: Path) -> Listing:
    with TemporaryDirectory() as folder, path.open("rb") as file:
        # Beside the original there may be a .opt file, which gmsh would run as a script.
        copy = Path(folder) / "mesh.msh"
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = len(_BYTE_ORDER_MARK) if content[:3] == _BYTE_ORDER_MARK else 0
            version, binary = _check_msh(content, start, path)
            periodic = re.search(rb"\$Periodic\r?\n", content)
            unused = _NOT_FOR_GMSH.search(content, content.find(b"$EndElements"))
            copy.write_bytes(content[start : unused.start() if unused else None])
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
            check_size(
                struct.unpack_from("=QQ", opening)[1], f"{path}, ${section}", MOST_LISTED, "rows"
            )
        elif counts:
            check_size(int(counts[1]), f"{path}, ${section}", MOST_LISTED, "rows")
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
    if _ask_worker((copy, options, MOST_CELLS, _MOST_SECONDS)) == -signal.SIGALRM:
        raise InputError(f"{source}: gmsh had not finished after {_MOST_SECONDS} s")
    if result.exists():
        reply = pickle.loads(result.read_bytes())
    else:
        errors = re.findall(r"Error *: (.*)", copy.with_name("printed").read_text(errors="replace"))
        reply = errors[0] if errors else "it is damaged: gmsh crashed on it"
    if isinstance(reply, str):
        for name, original in originals.items():
            reply = reply.replace(str(copy.with_name(name)), str(original))
        raise InputError(f"{source}: {reply.removeprefix(f'{str(source)!r}, ')}")
    return reply


def _ask_worker(request: tuple[Any, ...]) -> int:
    """The exit status of the process that served the request."""
    worker = _idle.pop(os.getpid(), None)
    if worker is None or worker.poll() is not None:
        worker = Popen(
            [sys.executable, "-P", Path(__file__).with_name("gmsh_worker.py")],
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # threads do not survive a fork
            process_group=0,
        )
        atexit.register(_dismiss, worker, os.getpid())
    assert worker.stdin
    assert worker.stdout
    try:
        worker.stdin.write(pickle.dumps(request))
        worker.stdin.flush()
        if not (status := worker.stdout.readline()):
            raise RuntimeError(f"gmsh could not be run:\n{worker.communicate()[1].decode()}")
    except BaseException:
        _dismiss(worker, os.getpid())
        raise
    _idle[os.getpid()] = worker
    return int(status)


def _dismiss(worker: Popen[bytes], owner: int) -> None:
    if os.getpid() == owner and worker.poll() is None:
        with worker:
            os.killpg(worker.pid, signal.SIGKILL)


def _listing(reply: dict[str, Any], seams: list[Seam], files: tuple[Path, ...]) -> Listing:
    order = np.argsort(reply["node_tags"])
    tags = reply["node_tags"][order]

    def rows(nodes: Indices) -> Indices:
        places = np.minimum(np.searchsorted(tags, nodes), len(tags) - 1)
        return np.where(tags[places] == nodes, places, -1)

    points, surfaces = reply["points"][order], reply["surfaces"]
    links, motions = [np.empty((0, 2), dtype=int)], []
    for seam in seams:
        pairs = rows(seam.pairs)
        links.append(pairs[(pairs >= 0).all(axis=1)])
        copies, masters = links[-1].T
        if whole := seam.dimension == 2 and all(
            len(surfaces.get(tag, ())) for tag in (seam.copy, seam.master)
        ):
            copies, masters = rows(surfaces[seam.copy]), rows(surfaces[seam.master])
        if len(copies) == 0:
            continue
        # The shift is taken from the nodes, since gmsh does not scale its own with them.
        turn = seam.affine.reshape(4, 4)[:3, :3] if len(seam.affine) == 16 else np.eye(3)
        shift = points[copies].mean(axis=0) - turn @ points[masters].mean(axis=0)
        motions.append(np.column_stack([turn, shift]))
        # Of a transfinite surface gmsh links only the rim, so the rest is matched by position.
        if whole and len(seam.affine) == 16:
            matched = matching(points[copies], points[masters] @ turn.T + shift)
            if (matched < 0).any():
                raise InputError(
                    f"{files[0]}: the periodic surfaces {seam.copy} and {seam.master} "
                    "have different meshes"
                )
            links.append(np.column_stack([copies, masters[matched]]))
    return Listing(
        points=points,
        blocks=[
            Block(_kind(name, files[0]), degree, rows(nodes), _reference(name, places), numbers)
            for name, degree, nodes, places, numbers in reply["blocks"]
        ],
        groups={tag: list(map(rows, blocks)) for tag, blocks in reply["groups"].items()},
        regions={tag: list(map(rows, blocks)) for tag, blocks in reply["regions"].items()},
        names=reply["names"],
        copies=np.vstack(links),
        motions=motions,
        files=files,
    )


def _kind(name: str, source: Path) -> str:
    if name not in _KINDS:
        raise InputError(f"{source}: cells of the kind {name} are not supported")
    return "interval" if name == "Line" else name.lower()


def _reference(name: str, places: Array) -> Array:
    """gmsh's reference cells reach from -1 to 1 along some axes, and basix's from 0 to 1."""
    reference = (places - places.min(axis=0)) / np.ptp(places, axis=0)
    if name == "Pyramid":  # basix has the apex above a corner
        reference[:, :2] -= reference[:, 2:] / 2
    return reference
