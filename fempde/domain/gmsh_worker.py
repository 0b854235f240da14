"""The only code that calls gmsh. It is a program, run in a process of its own.

gmsh has one global state, prints, sets signal handlers, and can crash on a damaged file; none of
that reaches the caller from here. Loading it takes far longer than making a small mesh, so this
program stays, and forks a fresh copy of itself for each request. Requests and replies are pickled.
"""

import os
import pickle
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import gmsh
import numpy as np

model = gmsh.model


def answer(path: Path, options: dict[str, float], most_cells: int) -> dict[str, Any]:
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Verbosity", 1)  # errors are printed, in case it then crashes
    gmsh.merge(str(path))
    if path.suffix == ".geo":
        generate(options, most_cells)
    dimension = max((d for d in (1, 2, 3) if len(model.mesh.getElementTypes(d))), default=0)
    if dimension == 0:
        raise ValueError("it holds no cells")
    node_tags, coordinates, _ = model.mesh.getNodes()
    own_tags = element_groups(path) if path.suffix == ".msh" else None
    # These two options act when gmsh saves a mesh.
    scale = gmsh.option.getNumber("Mesh.ScalingFactor")
    whole = path.suffix == ".msh" or bool(gmsh.option.getNumber("Mesh.SaveAll"))
    return {
        "node_tags": node_tags,
        "points": scale * coordinates.reshape(-1, 3),
        "blocks": list(cells(dimension, whole)),
        "groups": groups(dimension - 1, own_tags),
        "regions": groups(dimension, own_tags),
        "names": {group: model.getPhysicalName(*group) for group in model.getPhysicalGroups()},
        "seams": [
            (*entity, *model.mesh.getPeriodicNodes(*entity))
            for entity in model.getEntities()
            if entity[0] < dimension
        ],
        "surfaces": {tag: surface_nodes(tag) for _, tag in model.getEntities(2) if dimension == 3},
    }


def generate(options: dict[str, float], most_cells: int) -> None:
    # One thread gives the same mesh on every rank.
    threads = ["General.NumThreads", *(f"Mesh.MaxNumThreads{d}D" for d in (1, 2, 3))]
    for name, value in (options | dict.fromkeys(threads, 1)).items():
        gmsh.option.setNumber(name, value)
    dimension = model.getDimension()
    if dimension < 1 or len(model.mesh.getElementTypes(dimension)):
        return
    asked = model.mesh.getSizes(model.getEntities(0))
    size = min(
        gmsh.option.getNumber("Mesh.MeshSizeMax"),
        asked.max() if len(asked) and asked.all() else np.inf,
    )
    size *= gmsh.option.getNumber("Mesh.MeshSizeFactor")
    box = np.reshape(model.getBoundingBox(-1, -1), (2, 3))
    # Bricks in the bounding box, with room for a shape that fills little of it.
    if size > 0 and np.prod(np.sort(box[1] - box[0])[-dimension:] / size) > 20 * most_cells:
        raise ValueError(f"cells of size {size:.3g} would be more than the limit of {most_cells:,}")
    model.mesh.generate(dimension)


def cells(dimension: int, whole: bool) -> Iterator[tuple[str, int, Any, Any, Any]]:
    """Each block's kind, order, nodes, reference coordinates and element numbers."""
    # Like gmsh when it saves, keep only the parts of a script that are in a group, if any are.
    grouped = {
        int(entity)
        for group in model.getPhysicalGroups(dimension)
        for entity in model.getEntitiesForPhysicalGroup(*group)
    }
    entities = sorted(grouped) if grouped and not whole else [-1]
    for kind in model.mesh.getElementTypes(dimension):
        name, _, order, count, reference, _ = model.mesh.getElementProperties(kind)
        parts = [model.mesh.getElementsByType(kind, entity) for entity in entities]
        numbers, nodes = map(np.concatenate, zip(*parts))
        yield (
            name.split()[0],
            order,
            nodes.reshape(-1, count),
            reference.reshape(count, -1),
            numbers,
        )


def surface_nodes(tag: int) -> Any:
    own = model.mesh.getNodes(2, tag, includeBoundary=True, returnParametricCoord=False)[0]
    return np.unique(np.concatenate([own, *model.mesh.getElements(2, tag)[2]]))


def groups(dimension: int, own_tags: dict[int, int] | None) -> dict[int, list[Any]]:
    """The corners of the elements of each physical group, in blocks."""
    found: dict[int, list[Any]] = {}
    for _, tag in model.getPhysicalGroups(dimension):
        found[tag] = []
        for entity in model.getEntitiesForPhysicalGroup(dimension, tag):
            for kind, numbers, nodes in zip(*model.mesh.getElements(dimension, entity)):
                corners = nodes.reshape(len(numbers), -1)
                corners = corners[:, : model.mesh.getElementProperties(kind)[5]]
                if own_tags is not None:
                    corners = corners[[own_tags[number] == tag for number in numbers.tolist()]]
                found[tag].append(corners)
    return found


def element_groups(path: Path) -> dict[int, int] | None:
    """The group of each element of a file in format 2.

    gmsh keeps groups by entity, and so merges those of converters that write only one entity.
    """
    with path.open("rb") as file:
        next(line for line in file if line.startswith(b"$MeshFormat"))
        version, binary = file.readline().split()[:2]
        if not version.startswith(b"2"):
            return None
        next(line for line in file if line.rstrip().endswith(b"$Elements"))
        count = int(file.readline())
        if binary == b"1":
            return binary_element_groups(file, count)
        rows = (file.readline().split() for _ in range(count))
        return {int(row[0]): abs(int(row[3])) if int(row[2]) else 0 for row in rows}


def binary_element_groups(file: BinaryIO, count: int) -> dict[int, int]:
    found: dict[int, int] = {}
    widths: dict[int, int] = {}
    while count > 0:
        kind, elements, tags = np.frombuffer(file.read(12), np.int32).tolist()
        if kind not in widths:
            widths[kind] = 1 + model.mesh.getElementProperties(kind)[3]
        data = file.read(4 * elements * (tags + widths[kind]))
        rows = np.frombuffer(data, np.int32).reshape(elements, -1)
        found.update(zip(rows[:, 0].tolist(), (np.abs(rows[:, 1]) * (tags > 0)).tolist()))
        count -= elements
    return found


def serve(path: Path, options: dict[str, float], most_cells: int, most_seconds: int) -> None:
    """Leave the reply, and whatever gmsh prints, beside the file."""
    os.chdir(path.parent)
    with path.with_name("printed").open("wb") as printed:
        for stream in (1, 2):
            os.dup2(printed.fileno(), stream)
    signal.alarm(most_seconds)
    reply: dict[str, Any] | str
    try:
        reply = answer(path, options, most_cells)
    except Exception as error:  # gmsh raises nothing more specific
        reply = str(error) or "gmsh cannot read it"
    path.with_name("reply").write_bytes(pickle.dumps(reply))


if __name__ == "__main__":
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            break
        if os.fork() == 0:
            try:
                serve(*request)
            finally:
                os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
