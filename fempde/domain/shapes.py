"""The named shapes, which gmsh meshes from the sources in meshes/."""

from dataclasses import dataclass
from functools import lru_cache

from fempde.domain.limits import MOST_CELLS
from fempde.domain.mesh import Mesh
from fempde.runtime.packaged import packaged


@dataclass(frozen=True)
class Shape:
    dimension: int
    density: float  # cells in all, over (cells across)^dimension
    curved: bool = True


_LARGEST_CELL = 0.8  # larger curved cells would turn inside out
SHAPES = {
    "disk": Shape(2, 1.8),
    "ball": Shape(3, 2.5),
    "annulus": Shape(2, 1.4),
    "lshape": Shape(2, 1.7, curved=False),
}


def shape_cells(name: str, across: int) -> float:
    """About how many cells a mesh of the shape has."""
    return SHAPES[name].density * min(across, MOST_CELLS) ** SHAPES[name].dimension


def shape_mesh(name: str, cells: int, order: int) -> Mesh:
    return _generate(name, cells, order if SHAPES[name].curved else 1)


@lru_cache(maxsize=32)
def _generate(name: str, cells: int, order: int) -> Mesh:
    from fempde.domain.assemble import assemble
    from fempde.domain.gmsh_files import read_geo

    size = min(2 / cells, _LARGEST_CELL)
    options = {
        "Mesh.MeshSizeMax": size,
        "Mesh.MeshSizeFromPoints": 0,  # or no cell would be larger than a tenth of the whole
        "Mesh.ElementOrder": order,
    }
    source = packaged(f"meshes/{name}.geo")
    return assemble(read_geo(source, options), f"the {name}")
