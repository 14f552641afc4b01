"""Random typed expressions, as source text.

A case gives the same bits on every device, so no inexact function appears here, no rounded product feeds a sum
that may fuse with it, and nothing shows the sign or payload of a NaN.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

T = TypeVar("T")

INTEGERS = ("int", "i32", "u32", "u64")
FLOATS = ("f32", "f64", "f16")
TYPES = (*INTEGERS, *FLOATS, "bool")
NARROW = ("i8", "u8", "i16", "u16")  # they compute as i32
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")

#: The read-only arrays whose elements compute as each type.
INPUTS = {type: (f"in_{type}",) for type in TYPES} | {"i32": tuple(f"in_{type}" for type in ("i32", *NARROW))}
ROW = 4  # each unit owns a row of this length in every `out_` array
LOCAL = 6  # the length of a local array

_EDGES = {
    "int": (2**31 - 1, 2**31, -(2**31), 2**32, 2**63 - 1, -(2**63), 2**62),
    "i32": (2**31 - 1, -(2**31), 2**30, 65535, -1),
    "u32": (2**32 - 1, 2**31, 0x9E3779B1, 65536),
    "u64": (2**64 - 1, 2**63, 2**32, 0x9E3779B97F4A7C15),
}
_SMALL = (0, 1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 31, 32, 33, 64, 100, 255)
_FRACTIONS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 0.1, -7.25, 1000.0)


@dataclass(frozen=True)
class Scope:
    """What the code at one point may use."""

    variables: tuple[tuple[str, str], ...] = ()  # names and types that may be assigned
    counters: tuple[str, ...] = ()  # small ints that may not
    uniform_counters: tuple[str, ...] = ()  # those that are the same in the whole cube
    arrays: bool = True  # false in a helper
    returns: str = ""  # a helper's result type
    uniform: bool = True  # all of the cube's remaining units are here
    loop: str = ""  # the innermost loop: "plain", "barriers", or "" if it must not be left early
    depth: int = 0
    trips: int = 1  # a bound on how often a unit gets here

    def knowing(self, name: str, type: str) -> "Scope":
        return replace(self, variables=(*self.variables, (name, type)))

    def counting(self, name: str, uniform: bool = False) -> "Scope":
        uniform_counters = self.uniform_counters + (name,) * uniform
        return replace(self, counters=(*self.counters, name), uniform_counters=uniform_counters)


class Expressions:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.plain = self.chance(0.5)  # it keeps to where the language promises Python's own answer
        self.bounds = self.pick("checked", "checked", "checked", "masked", "unchecked")
        self.strays = self.bounds == "masked"  # whether the code now being written may be out of bounds
        self.types = ("int", "int", "bool", *self.random.sample(TYPES, 3))
        self.helpers: list[tuple[str, tuple[str, ...], str]] = []  # name, parameter types, result type
        self.locals: dict[str, str] = {}  # the element type of each local array
        self.shared: dict[str, str] = {}

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def one_of(self, *weighted: tuple[float, Callable[[], T]]) -> T:
        weights, makers = zip(*weighted, strict=True)
        return self.random.choices(makers, weights)[0]()

    def launch(self, cubes: tuple[int, ...], units: tuple[int, ...]) -> dict[str, object]:
        return {"cubes": cubes, "units": units, "address_width": self.pick(32, 32, 64), "plain": self.plain}

    def value(self, type: str, scope: Scope, depth: int = 2) -> str:
        if depth <= 0 or self.chance(0.15):
            return self.leaf(type, scope)
        own = self.condition if type == "bool" else self.floating if type in FLOATS else self.integer
        helpers = [helper for helper in self.helpers if helper[2] == type]

        def part(type: str = type) -> str:
            return self.value(type, scope, depth - 1)

        def call() -> str:
            name, parameters, _ = self.pick(*helpers)
            return f"{name}({', '.join(map(part, parameters))})"

        return self.one_of(
            (10, lambda: own(type, scope, part)),
            (2, lambda: f"{type}({part(self.pick(*self.types))})"),
            (1.5, lambda: f"({part()} if {part('bool')} else {part()})"),
            (0.4, lambda: f"cube.select({part('bool')}, {part()}, {part()})"),
            (3 * scope.arrays, lambda: self.load(type, scope)),
            (2 * bool(helpers), call),
        )

    def leaf(self, type: str, scope: Scope) -> str:
        names = [name for name, own in scope.variables if own == type] + [*scope.counters] * (type == "int")
        return self.one_of(
            (6 * bool(names), lambda: self.pick(*names)),
            (1, lambda: f"{'i64' if type == 'int' else type}({self.literal(type)})"),
            (scope.arrays, lambda: f"arg_{type}"),
            (scope.arrays * (type == "int"), lambda: self.position(scope)),
            (scope.arrays, lambda: self.own_element(type, scope)),
        )

    def literal(self, type: str) -> str:
        if type == "bool":
            return self.pick("True", "False")
        number = self.pick(*(_FRACTIONS if type in FLOATS else _EDGES[type] if self.chance(0.15) else _SMALL))
        return f"({-number})" if type in ("int", "i32") and 0 < number < 256 and self.chance(0.2) else f"({number})"

    def operand(self, type: str, part: Callable[..., str]) -> str:
        """The right side of an operator. A bare literal would make an f16 compute as f32."""
        return self.literal(type) if type != "f16" and self.chance(0.4) else part(type)

    def integer(self, type: str, scope: Scope, part: Callable[..., str]) -> str:
        typed = "i64" if type == "int" else type  # a cast that makes even a literal wrap

        def division() -> str:
            operator, divisor = self.pick("//", "%"), part()
            return self.one_of(
                (3, lambda: f"({part()} {operator} {self.pick(1, 2, 3, 4, 7, 8, 10, 32, 1000)})"),
                (type in ("int", "i32"), lambda: f"({part()} {operator} {self.pick(-1, -2, -3, -8)})"),
                (2, lambda: f"({part()} {operator} ({divisor} | 1))"),
                (1, lambda: f"({typed}({part()}) {operator} {divisor} if {divisor} != 0 else {part()})"),
                (self.strays and scope.arrays, lambda: f"({part()} {operator} (arg_{type} ^ {divisor}))"),
            )

        def shift() -> str:
            count = self.pick(self.pick(0, 1, 2, 5, 16, 31, 32, 63), f"({part()} & {self.pick(7, 31, 127)})", part())
            return f"({typed}({part()}) {self.pick('<<', '>>')} {count})"

        def library() -> str:
            unary = ("count_ones", "leading_zeros", "trailing_zeros", "reverse_bits")
            name = self.pick(*unary, "mul_hi", "saturating_add", "saturating_sub")
            own = self.pick(*NARROW) if type == "i32" and self.chance(0.3) else typed
            return f"{type}(cube.{name}({', '.join(f'{own}({part()})' for _ in range(2 - (name in unary)))}))"

        def mixed() -> str:
            first, second = self.pick(("i32", "u32"), ("u32", "int"), ("int", "i32"))
            left = f"{'i64' if first == 'int' else first}({part(first)})"
            return f"({left} {self.pick('+', '-', '*', '^')} {'i64' if second == 'int' else second}({part(second)}))"

        return self.one_of(
            (8, lambda: f"({part()} {self.pick('+', '+', '-', '-', '*', '&', '|', '^')} {self.operand(type, part)})"),
            (3, division),
            (2, shift),
            (2, lambda: f"{self.pick('min', 'max')}({part()}, {typed}({self.operand(type, part)}))"),
            (1.5, lambda: f"{self.pick('-', '~', 'abs')}({part()})"),
            (3 * (type == "int" and scope.arrays), lambda: self.affine(scope)),
            (type == "int", mixed),
            (type == "i32", lambda: f"{self.pick(*NARROW)}({part(self.pick(*self.types))})"),
            (not self.plain, library),
            (0.4 * (not self.plain), lambda: self.vector(typed, part)),
        )

    def vector(self, element: str, part: Callable[..., str]) -> str:
        lanes = self.pick(2, 3, 4)
        built = f"cube.Vector[{element}, {lanes}]({', '.join(f'{element}({part()})' for _ in range(lanes))})"
        combined = f"({built} {self.pick('+', '*', '^')} {element}({part()}))"
        return self.pick(f"{combined}[{lanes - 1}]", f"cube.sum({combined})")

    def floating(self, type: str, scope: Scope, part: Callable[..., str]) -> str:
        def whole() -> str:
            return f"{type}({part('int')} & 31)"

        def quotient() -> str:
            left, operator, right = part(), self.pick("*", "/"), self.operand(type, part)
            return f"cube.fmin({left} * {right}, {type}(30000))" if operator == "*" else f"({left} / {right})"

        narrower = ("bf16", "e4m3", "e5m2", "e2m1")
        return self.one_of(
            (5, lambda: f"({part()} {self.pick('+', '-')} {self.operand(type, part)})"),
            (3, quotient),
            (1, lambda: f"({whole()} * {whole()} + {part()})"),
            (0.5, lambda: f"({part()} {self.pick('//', '%')} {type}({self.pick(3, 0.5, -7.25)}))"),
            (1.5, lambda: f"{self.pick('min', 'max')}({part()}, {part()})"),
            (2, lambda: f"{self.pick('-', 'abs', 'cube.sqrt', 'cube.floor', 'cube.ceil', 'cube.trunc')}({part()})"),
            (not self.plain, lambda: f"{type}({self.pick(*narrower)}({part()}))"),
            (0.5 * (not self.plain), lambda: f"cube.fma({part()}, {part()}, {part()})"),
            (0.5 * (not self.plain and type != "f16"), lambda: f"({part()} + {part('i32')})"),
        )

    def condition(self, type: str, scope: Scope, part: Callable[..., str]) -> str:
        number = self.pick(*(type for type in self.types if type != "bool"))

        def bounded() -> str:
            low, high = self.pick("<", "<="), self.pick("<", "<=")
            return f"({self.pick(0, 0, 1, -1)} {low} {self.affine(scope)} {high} {self.affine(scope)})"

        return self.one_of(
            (5, lambda: f"({part(number)} {self.pick(*COMPARISONS)} {self.operand(number, part)})"),
            (5 * scope.arrays, lambda: f"({self.affine(scope)} {self.pick(*COMPARISONS)} {self.affine(scope)})"),
            (scope.arrays, bounded),
            (3, lambda: f"({part()} {self.pick('and', 'or', 'and', 'or', '&', '|', '^', '==', '!=')} {part()})"),
            (1, lambda: f"(not {part()})"),
            (number in FLOATS, lambda: f"cube.{self.pick('isnan', 'isinf')}({part(number)})"),
        )

    def position(self, scope: Scope) -> str:
        """An int of the kind that indices are made of."""
        variables = [name for name, type in scope.variables if type == "int"]
        grid = ("ABSOLUTE_POS_X", "ABSOLUTE_POS_Y", "UNIT_POS_X", "UNIT_POS_Y", "UNIT_POS_Z", "CUBE_POS", "CUBE_POS_X")
        return self.one_of(
            (5, lambda: self.pick(*scope.counters)),
            (2 * (len(scope.counters) > 2), lambda: scope.counters[-1]),
            (1.5, lambda: f"cube.{self.pick(*grid, 'CUBE_COUNT')}"),
            (1.5, lambda: self.pick("n", "len(in_int)", "table.shape[0]", "table.shape[1]")),
            (0.3, lambda: "arg_int"),
            (bool(variables), lambda: self.pick(*variables)),
        )

    def affine(self, scope: Scope) -> str:
        text = self.position(scope)
        for _ in range(self.pick(0, 1, 1, 2, 3)):
            text = self.one_of(
                (4, lambda text=text: f"({text} {self.pick('+', '-')} {self.pick(1, 1, 2, 3, 8, 32)})"),
                (3, lambda text=text: f"({text} {self.pick('+', '+', '-')} {self.position(scope)})"),
                (2, lambda text=text: f"({text} * {self.pick(2, 2, 3, 4, 16, -1, 'n')})"),
                (1, lambda text=text: f"({text} {self.pick('//', '%', '>>', '^', '&')} {self.pick(1, 2, 3, 4, 7)})"),
                (1, lambda text=text: f"{self.pick('min', 'max')}({text}, {self.pick(0, 5, self.position(scope))})"),
            )
        return text

    def index(self, extent: str, scope: Scope) -> str:
        """An index below `extent`, unless the case has strays."""
        at = self.affine(scope) if self.chance(0.85) else f"int({self.value(self.pick('int', 'i32'), scope, 1)})"
        near_misses = (f"min({at}, {extent} - 1)", f"max(min({at}, {extent}), 0)", f"{at} % ({extent} + 1)", at)
        return self.one_of(
            (3, lambda: f"{at} % {extent}"),
            (2, lambda: f"min(max({at}, 0), {extent} - 1)"),
            (2, lambda: f"max(min({at}, {extent} - 1), 0)"),
            (1, lambda: f"{at} & {self.pick(1, 3) if not extent.startswith('cube') else 0}"),
            (4 * self.strays, lambda: self.pick(*near_misses)),
        )

    def guard(self, at: str, extent: str) -> str:
        """A condition under which `at` is an index below `extent`, unless the case has strays."""
        sound = (f"0 <= {at} < {extent}", f"{at} < {extent} and {at} > -1", f"not ({at} < 0 or {extent} - 1 < {at})")
        unsound = (f"{at} < {extent}", f"0 <= {at} <= {extent}", f"-1 <= {at} < {extent}", f"0 <= {at} or {at} < 3")
        return self.one_of((6, lambda: self.pick(*sound)), (4 * self.strays, lambda: self.pick(*unsound)))

    def load(self, type: str, scope: Scope) -> str:
        array = self.pick(*INPUTS[type])

        def guarded() -> str:
            at = self.affine(scope)
            return f"({array}[{at}] if {self.guard(at, f'len({array})')} else {self.leaf(type, scope)})"

        def from_table() -> str:
            row, column = (self.index(f"table.shape[{axis}]", scope) for axis in (0, 1))
            return self.pick(f"table[{row}, {column}]", f"table[{row}][{column}]")

        return self.one_of(
            (3, lambda: f"{array}[{self.index(f'len({array})', scope)}]"),
            (2, guarded),
            (1, lambda: f"{array}[i]"),
            (0.3, lambda: f"{array}[1:][{self.index(f'(len({array}) - 1)', scope)}]"),
            (2 * (type == "int"), from_table),
            (2, lambda: self.own_element(type, scope)),
        )

    def own_element(self, type: str, scope: Scope) -> str:
        """An element that no other unit touches at this point."""

        def column(length: int) -> str:
            counter = f"{scope.counters[-1]} % {length}"
            return self.pick(*[str(self.random.randrange(length))] * 4, counter, self.index(str(length), scope))

        own_locals, own_shared = ([a for a in arrays if arrays[a] == type] for arrays in (self.locals, self.shared))
        return self.one_of(
            (3, lambda: f"out_{type}[i, {column(ROW)}]"),
            (type == "i32", lambda: f"out_{self.pick(*NARROW)}[i, {column(ROW)}]"),
            (type == "int", lambda: f"mirror[i, {column(ROW)}]"),
            (type in ("int", "f32"), lambda: f"pairs_{type}[{self.pick('2 * i', '2 * i + 1', 'i * 2 + (n & 1)')}]"),
            (2, lambda: f"line_{type}[i]"),
            (5 * bool(own_locals), lambda: f"{self.pick(*own_locals)}[{column(LOCAL)}]"),
            (3 * bool(own_shared), lambda: f"{self.pick(*own_shared)}[u]"),
        )

    def uniform(self, scope: Scope) -> str:
        """A small int that is the same in every unit of a cube."""
        sources = ("n", "cube.CUBE_POS", "len(in_int)", "(in_int[cube.CUBE_POS % len(in_int)] & 7)")
        return self.pick(*sources, *scope.uniform_counters * 2)
