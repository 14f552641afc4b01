"""The parts of a case, and how its source is loaded and its arguments made."""

import linecache
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

DTYPES = {"bool": np.dtype(bool)} | {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind, sizes in (("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)), ("f", (2, 4, 8)), ("c", (8, 16)))
    for size in sizes
}
SPARE = "spare"  # a field that a record has in memory, and its class lacks
_MARGIN = 8  # elements on each side of an array, which no kernel may touch

Triple = tuple[int, int, int]


class Drawn(NamedTuple):
    """The parts of a new case."""

    launch: dict[str, object]
    arguments: dict[str, object]
    body: list[str]
    helpers: Sequence[str] = ()
    options: str = ""  # the decorator's, after `bounds`
    annotations: Mapping[str, str] = {}


class Arguments(NamedTuple):
    values: dict[str, Any]
    memory: dict[str, np.ndarray]  # all that lies behind each array, margins and gaps included


class Case:
    def __init__(self, source: str) -> None:
        self.source = source
        self.file = f"<case {zlib.crc32(source.encode()):08x}>"
        linecache.cache[self.file] = (len(source), None, source.splitlines(keepends=True), self.file)
        names: dict[str, Any] = {"__name__": "case"}
        exec(compile(source, self.file, "exec"), names)
        self.kernel, self.seed, launch = names["fuzzed"], names["SEED"], names["LAUNCH"]
        self.cubes, self.units = launch["cubes"], launch["units"]
        self.address_width, self.plain = launch["address_width"], launch.get("plain", False)
        self.largest = launch.get("largest")  # see corners.py
        self._described = names["ARGUMENTS"]

    def arguments(self) -> Arguments:
        """Fresh ones, always with the same contents."""
        values, memory = {}, {}
        for name, described in sorted(self._described.items(), key=lambda item: isinstance(item[1], str)):
            match described:
                case str(other):  # another argument's rows, backwards
                    values[name] = values[other][:, ::-1]
                case (type, shape, layout):
                    random = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
                    memory[name] = _filled(random, _dtype(type), 2 * math.prod(shape) + 2 * _MARGIN, name)
                    values[name] = _view(memory[name][_MARGIN:], shape, layout)
                case (type, number):
                    values[name] = DTYPES[type].type(number)
                case _:
                    values[name] = described
        return Arguments(values, memory)


def _dtype(type: Any) -> np.dtype:
    """Of a name, a vector's type and lanes, or a record's fields."""
    if isinstance(type, dict):
        return np.dtype([(field, _dtype(inner)) for field, inner in type.items()], align=True)
    return np.dtype((DTYPES[type[0]], type[1])) if isinstance(type, tuple) else DTYPES[type]


def scalars_of(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views of plain numbers, which between them cover all but a record's padding."""
    if array.dtype.names:
        for field in array.dtype.names:
            yield from scalars_of(array[field])
    else:
        yield from (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def _filled(random: np.random.Generator, dtype: np.dtype, count: int, name: str) -> np.ndarray:
    memory = np.full(count * dtype.itemsize, 0xA5, np.uint8).view(dtype)
    for part in scalars_of(memory):
        part[...] = _contents(random, part.dtype, part.size, name).reshape(part.shape)
    return memory


def _contents(random: np.random.Generator, dtype: np.dtype, count: int, name: str) -> np.ndarray:
    small = random.integers(-4, 40, count)
    if dtype.kind == "b":
        return small % 2 == 0
    if dtype.kind == "f":
        if name.startswith("whole"):  # a zero product must be positive too
            return (small % 8).astype(dtype)
        if name.startswith(("totals", "held")):  # sums in any order, and products, stay exact
            return small.astype(dtype)
        special = random.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 6e4, 1e-7], count)
        return np.where(random.random(count) < 0.03, special, random.normal(0, 20, count)).astype(dtype)
    limits = np.iinfo(dtype)
    anything = random.integers(limits.min, limits.max, count, dtype, endpoint=True)
    edges = random.choice(np.array([limits.min, limits.max], dtype), count)
    return np.choose(random.choice(3, count, p=(0.7, 0.25, 0.05)), [small.astype(dtype), anything, edges])


def _view(memory: np.ndarray, shape: tuple[int, ...], layout: str) -> np.ndarray:
    count = math.prod(shape)
    if layout == "transposed":
        return memory[:count].reshape(shape[::-1]).T
    if layout == "padded":
        return memory[: count + count // shape[-1]].reshape(*shape[:-1], -1)[..., :-1]
    if layout == "broadcast":
        return np.broadcast_to(memory[: math.prod(shape[1:])].reshape(shape[1:]), shape)
    flat = {"packed": memory[:count], "reversed": memory[:count][::-1], "strided": memory[: 2 * count : 2]}[layout]
    return flat.reshape(shape)


def positions(cubes: Triple, units: Triple, cube: int, unit: int) -> dict[str, np.int64]:
    """What `cube.UNIT_POS` and its kin are in one unit, given by its flat position and its cube's."""
    at = {"UNIT_POS": _coordinates(unit, units), "CUBE_POS": _coordinates(cube, cubes), "CUBE_COUNT": cubes}
    x, y, z = at["ABSOLUTE_POS"] = at["CUBE_POS"] * units + at["UNIT_POS"]
    width, height, _ = np.multiply(cubes, units)
    flat = {"UNIT_POS": unit, "CUBE_POS": cube, "ABSOLUTE_POS": x + width * (y + height * z)}
    flat |= {f"{name}_{axis}": value for name in at for axis, value in zip("XYZ", at[name], strict=True)}
    flat |= {"CUBE_DIM": math.prod(units), "CUBE_COUNT": math.prod(cubes)}
    return {name: np.int64(value) for name, value in flat.items()}


def _coordinates(flat: int, extents: Triple) -> np.ndarray:
    return np.array(np.unravel_index(flat, extents, order="F"))
