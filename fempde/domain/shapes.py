"""The named shapes, which gmsh meshes from the sources in meshes/."""

from dataclasses import dataclass
from functools import lru_cache

from fempde.domain.limits import MOST_CELLS, check_size
from fempde.domain.mesh import Mesh
from fempde.runtime.packaged import packaged


@dataclass(frozen=True)
class Shape:
    dimension: int
    density: float  # cells in all, over (cells across)^dimension
    curved: bool = True


SHAPES = {
    "disk": Shape(2, 1.8),
    "ball": Shape(3, 2.5),
    "annulus": Shape(2, 1.4),
    "lshape": Shape(2, 1.7, curved=False),
}


def check_shape_size(name: str, cells: int) -> None:
    shape = SHAPES[name]
    estimate = shape.density * min(cells, MOST_CELLS) ** shape.dimension
    check_size(estimate, f"the {name} with {cells} cells across")


def shape_mesh(name: str, cells: int, order: int) -> Mesh:
    check_shape_size(name, cells)
    return _generate(name, cells, order if SHAPES[name].curved else 1)


@lru_cache(maxsize=8)
def _generate(name: str, cells: int, order: int) -> Mesh:
    from fempde.domain.assemble import assemble
    from fempde.domain.gmsh_files import read_geo

    size = min(2 / cells, 0.8)
    options = {
        "Mesh.MeshSizeMax": size,
        "Mesh.MeshSizeFromPoints": 0,  # or no cell would be larger than a tenth of the whole
        "Mesh.ElementOrder": order,
    }
    source = packaged(f"meshes/{name}.geo")
    return assemble(read_geo(source, options), f"the {name}")
