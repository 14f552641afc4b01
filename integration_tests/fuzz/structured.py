"""Kernels whose arrays hold records, vectors and complex numbers, read and written whole and in parts.

A type is a scalar's or a complex number's name, a pair for a vector, or a dict of fields. A record's fields lie in
memory in any order, among spare ones. Floats start small and whole, and only inputs are multiplied, so all is exact.
"""

from collections.abc import Iterator
from typing import Any

from integration_tests.fuzz.case import SPARE, Drawn
from integration_tests.fuzz.expressions import NARROW, Expressions
from integration_tests.fuzz.statements import Lines, indent

_SCALARS = ("f32", "f32", "f32", "f64", "f16", "i32", "i32", "u32", "i64", "u64", *NARROW)
_PARTS = {"c64": "f32", "c128": "f64"}
_READ_AT = ("i", "i", "i + 1", "i // 2", "i * 3 % n", "n - 1 - i", "cube.CUBE_POS", "max(i - 1, 0)")
#: The elements that a unit owns, if the array has that many for each.
_OWNED = (("i",), ("i",), ("n - 1 - i",), ("2 * i", "2 * i + 1"), ("i, 0", "i, 1", "i, n & 1"))

Place = tuple[str, Any]  # its text and its type


class Structured(Expressions):
    def __init__(self, seed: int, small: bool) -> None:
        super().__init__(seed)
        self.plain, self._fuel = True, self.pick(1, 2, 3) if small else self.pick(2, 4, 7)
        self._scalars = self.random.sample(_SCALARS, self.pick(1, 2, 4))
        self._records: list[dict[str, Any]] = []
        self._inputs: list[Place] = []
        self._outputs: list[Place] = []

    def draw(self) -> Drawn:
        cubes, units = self.pick(1, 2, 3), self.pick(1, 7, 16, 33, 64, 100)
        n = max(cubes * units - self.pick(0, 0, 1, 5), 1)
        arguments, annotations = dict[str, object](n=n), {}
        for number in range(self.pick(1, 1, 2)):
            type, owned = self._type(self.pick(0, 1, 1, 2), whole=True), self.pick(*_OWNED)
            written = (n, 2) if "," in owned[0] else (n * len(owned),)
            for name, shape, indices, places in (
                (f"held_in{number}", (n + cubes,), self.random.sample(_READ_AT, 2), self._inputs),
                (f"held_out{number}", written, owned, self._outputs),
            ):
                arguments[name] = self._array(type, shape)
                annotations[name] = f"cube.Tensor[{self._name(type)}, {len(shape)}]"
                places += [place for at in indices for place in self._places(name, f"[{at}]", type)]
        body = self._block([], self._fuel)
        head = ["i = cube.ABSOLUTE_POS", *self.pick(["if i < n:"], ["if i >= n:", "    return", "if True:"])]
        classes = ["import typing"]
        for record in self._records:
            classes += [f"class {self._name(record)}(typing.NamedTuple):"]
            classes += indent([f"{field}: {self._name(type)}" for field, type in record.items()])
        return Drawn(
            self.launch((cubes, 1, 1), (units, 1, 1)), arguments, head + indent(body), classes, "", annotations
        )

    def _type(self, depth: int, whole: bool = False) -> Any:
        if depth and (whole or self.chance(0.3)):
            record = {field: self._type(depth - 1) for field in "abcde"[: self.pick(1, 2, 3, 5)]}
            self._records += [record] * (record not in self._records)
            return record
        scalar = self.pick(*self._scalars)
        return self.pick(*[scalar] * (0 if whole else 5), (scalar, self.pick(2, 3, 3, 4, 4, 8)), self.pick(*_PARTS))

    def _name(self, type: Any) -> str:
        if isinstance(type, dict):
            return f"Record{self._records.index(type)}"
        return f"cube.Vector[{type[0]}, {type[1]}]" if isinstance(type, tuple) else "cube." * (type in _PARTS) + type

    def _array(self, type: Any, shape: tuple[int, ...]) -> object:
        layout = "packed" if self.chance(0.7) else self.pick("strided", "reversed", "transposed", "padded")
        return (type[0], (*shape, type[1]), layout) if isinstance(type, tuple) else (self._stored(type), shape, layout)

    def _stored(self, type: Any) -> Any:
        if not isinstance(type, dict):
            return type
        fields = [(field, self._stored(inner)) for field, inner in type.items()]
        fields += [(SPARE, self.pick(*_SCALARS))] * self.chance(0.3)
        return dict(self.random.sample(fields, len(fields)) if self.chance(0.5) else fields)

    def _places(self, root: str, index: str, type: Any) -> Iterator[Place]:
        """`root[index]` and all its parts. A field may be named before the index, which makes a view."""
        yield root + index, type
        if isinstance(type, dict):
            for field, inner in type.items():
                view = self.chance(0.3) and "." not in index.rpartition("]")[2]
                yield from self._places(*((f"{root}.{field}", index) if view else (root, f"{index}.{field}")), inner)
        elif isinstance(type, tuple):
            lanes = *self.random.sample(range(type[1]), 2), f"{self.pick('i', 'n')} % {type[1]}"
            yield from ((f"{root}{index}[{lane}]", type[0]) for lane in lanes)
        elif type in _PARTS:
            yield from ((f"{root}{index}.{part}", _PARTS[type]) for part in ("real", "imag"))

    def _block(self, known: list[Place], length: int) -> Lines:
        lines: Lines = []
        for _ in range(length):
            self._fuel -= 1
            writable = [place for place in self._outputs if not place[0].endswith(("real", "imag"))]
            target, type = self.pick(*writable, *(each for each in writable if each[1] == writable[0][1]))
            if self._fuel > 0 and self.chance(0.25):
                test = f"{self._integer(known)} % {self.pick(2, 3)}"
                lines.append(self.pick(f"if {test} == 0:", f"if i < {self.pick(3, 40)}:", f"for _ in range({test}):"))
                lines += indent(self._block(known, self.pick(1, 2)))
            if self.chance(0.3):
                lines.append(f"{(name := f'value{len(known)}_{self._fuel + 9}')} = {self._value(type, known)}")
                known = [*known, *self._places(name, "", type)]
            adds = not isinstance(type, dict) and self.chance(0.3)
            lines.append(f"{target} {'+=' if adds else '='} {self._value(type, known)}")
        return lines

    def _integer(self, known: list[Place]) -> str:
        scalars = [text for text, type in self._inputs + self._outputs + known if type in _SCALARS]
        return f"int({self.pick('i', *scalars)})"

    def _value(self, type: Any, known: list[Place], depth: int = 2) -> str:
        def part(inner: Any = type) -> str:
            return self._value(inner, known, depth - 1)

        def one(places: list[Place]) -> str:
            return self.pick(*(text for text, own in places if own == type))

        name = self._name(type)
        if depth <= 0 or self.chance(0.3):
            return one(self._inputs * 2 + self._outputs + known * 3)
        if self.chance(0.15):
            return f"({part()} if {self._integer(known)} & 1 else {part()})"
        if isinstance(type, dict):
            field = self.pick(*type)
            built = f"{name}({', '.join(map(part, type.values()))})"
            return self.pick(built, f"{part()}._replace({field}={part(type[field])})")
        product = f"{one(self._inputs)} * {one(self._inputs)}"
        if isinstance(type, tuple):
            lanes = ", ".join(part(type[0]) for _ in range(type[1]))
            return f"{name}({self.pick(lanes, f'*({part()} - {part()})', f'*({product})', f'*{part()}[::-1]')})"
        if type in _PARTS:
            built = f"{name}({part(_PARTS[type])}, {part(_PARTS[type])})"
            return f"({self.pick(built, f'{part()} + {part()}', product, f'{part()}.conjugate()')})"
        return f"{name}({self.pick(f'{self._integer(known)} % 23', f'{part()} + {part()}', product)})"
