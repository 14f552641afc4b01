"""What the kernels that work on matrix fragments share."""

from typing import Any, NamedTuple

import cube
from cube_kernels.copying import index_of
from cube_kernels.sizes import ceil_div

PLANE, GPU_UNITS = 32, 128  # the units of a cube: on the CPU, and on a GPU
LARGEST_FRAGMENT = 64 * 128  # elements
_TILE_COST = 6  # what loading for a tile costs, in rows of products
_PADDING = 8  # keeps the rows of a tile in different banks


class Tiling(NamedTuple):
    rows: int
    columns: int
    depth: int
    one_step: bool = False  # that depth covers k, so the sums can go from registers straight to the result

    def steps(self, k: Any) -> Any:
        return [0] if self.one_step else range(0, k, self.depth)


def tile_size(extent: int, largest: int) -> int:
    """For the CPU. A larger tile shares each load among more products, and a smaller one wastes less at the edge."""
    sizes = (size for size in (64, 48, 32, 16) if size <= largest)
    return min(sizes, key=lambda size: ceil_div(extent, size) * (size + _TILE_COST))


@cube.func
def stack_indices(flat: Any, out: Any, *factors: Any) -> Any:
    """The index of the matrix at a flat place in the stack `out`, and those in the factors, whose stacks broadcast."""
    index = index_of(out, flat, out.ndim - 2)
    own = [[min(at, x.shape[axis] - 1) for axis, at in enumerate(index[out.ndim - x.ndim :])] for x in factors]
    return [tuple(each) for each in (index, *own)]


@cube.func
def matrices_at(flat: Any, *stacks: Any) -> Any:
    """The matrices that `stack_indices` names. A vector is a matrix of one row."""
    arrays = [x.reshape((1, len(x))) if x.ndim == 1 else x for x in stacks]
    return [x[index] if index else x for x, index in zip(arrays, stack_indices(flat, *arrays))]  # noqa: B905


@cube.func
def planes() -> Any:
    return cube.CUBE_DIM // cube.PLANE_DIM


@cube.func
def shared_tile(dtype: Any, rows: Any, columns: Any) -> Any:
    return cube.shared(dtype, (rows, columns + (_PADDING if planes() > 1 else 0)))[:, :columns]


@cube.func
def staged(*corners: Any) -> Any:
    """For each `(view, rows, columns)`, a view to load that corner's fragments from.

    Several planes copy it to shared memory between them. A lone plane has nobody to share with, and takes it as it is.
    """
    if planes() == 1:
        return [view for view, _, _ in corners]
    tiles = [shared_tile(view.dtype, rows, columns) for view, rows, columns in corners]
    cube.sync_cube()
    for tile, (view, rows, columns) in zip(tiles, corners):  # noqa: B905
        by_rows = view.strides[1] == 1  # so that neighbours read neighbours
        for at in range(cube.UNIT_POS, rows * columns, cube.CUBE_DIM):
            row, column = (at // columns, at % columns) if by_rows else (at % rows, at // rows)
            tile[row, column] = view[row, column]
    cube.sync_cube()
    return tiles
