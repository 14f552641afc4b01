"""A seed becomes a case: the source of a file with a launch, its arguments and one kernel."""

import ast
import math
import re
from collections.abc import Callable
from itertools import count
from typing import Any

from integration_tests.fuzz.aggregates import Aggregates
from integration_tests.fuzz.case import Drawn
from integration_tests.fuzz.cooperation import BARRIER, KINDS, TOTALS
from integration_tests.fuzz.corners import Corners
from integration_tests.fuzz.expressions import FLOATS, LOCAL, ROW, Scope
from integration_tests.fuzz.fragments import Fragments
from integration_tests.fuzz.idioms import Idioms
from integration_tests.fuzz.images import Images
from integration_tests.fuzz.maths import Maths
from integration_tests.fuzz.statements import Lines, indent
from integration_tests.fuzz.structured import Structured

_UNITS = (1, 2, 7, 8, 16, 31, 32, 33, 64, 100, 128, (8, 8), (5, 3), (16, 2), (33, 2), (3, 4, 2), (1, 9), (32, 2, 2))
_CUBES = (1, 1, 2, 3, 5, (2, 2), (1, 3), (2, 1, 2))
_PARAMETER = re.compile(r"\b(?:(?:in|out|line|pairs|spread|totals|arg|near)_\w+|table|mirror|n)\b")
_HEADER = "import cube\nfrom cube import bf16, e2m1, e4m3, e5m2, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64\n"

#: By name, the maker of a kind of kernel, given the seed and whether the kernel is to be small.
MAKERS: dict[str, Callable[[int, bool], Any]] = {
    "general": lambda seed, small: Idioms(seed),
    "maths": lambda seed, small: Maths(seed),
    "images": lambda seed, small: Images(seed),
    "corners": lambda seed, small: Corners(seed),
    "aggregates": lambda seed, small: Aggregates(seed, small, tangled=seed % 32 >= 16),
    "structured": Structured,
    "fragments": Fragments,
}
_KIND_BY_SIXTEENTH = {3: "images", 5: "structured", 6: "maths", 9: "corners", 12: "fragments", 13: "aggregates"}


def generate(seed: int, small: bool = False, kind: str | None = None) -> str:
    """A `small` kernel has up to three statements of two types, between its loads and its stores."""
    kind = kind or _KIND_BY_SIXTEENTH.get(seed % 16, "images" if seed % 4 == 3 and not small else "general")
    maker = MAKERS[kind](seed, small)
    drawn = _draw(maker, small) if isinstance(maker, Idioms) else maker.draw()
    tables = [f"SEED = {seed}", f"LAUNCH = {drawn.launch}", f"ARGUMENTS = {drawn.arguments}"]
    parameters = (
        f"{name}: {drawn.annotations[name]}" if name in drawn.annotations else name for name in drawn.arguments
    )
    head = [f"@cube.kernel(bounds={maker.bounds!r}, {drawn.options})", f"def fuzzed({', '.join(parameters)}):"]
    return ast.unparse(ast.parse("\n".join([_HEADER, *tables, *drawn.helpers, *head, *indent(drawn.body)]))) + "\n"


def _draw(maker: Idioms, small: bool) -> Drawn:
    if small:
        maker.fuel, maker.types = maker.pick(1, 2, 3), ("int", maker.types[-1])
    cubes, units = ((*_tuple(maker.pick(*choices)), 1, 1)[:3] for choices in (_CUBES, _UNITS))
    helpers = [line for _ in range(maker.pick(0, 0, 1, 2)) for line in maker.helper()]
    body = _body(maker)
    names = sorted(set(_PARAMETER.findall(" ".join(body))))
    arguments = {name: _argument(maker, name, math.prod(cubes + units), names) for name in names}
    options = "plane_dim=64" if maker.planes and maker.chance(0.3) else ""
    return Drawn(maker.launch(cubes, units), arguments, body, helpers, options)


def _tuple(size: int | tuple[int, ...]) -> tuple[int, ...]:
    return size if isinstance(size, tuple) else (size,)


def _body(maker: Idioms) -> Lines:
    lines = ["i, u = cube.ABSOLUTE_POS, cube.UNIT_POS"]
    scope = Scope(counters=("i", "u"))
    for type in maker.types:
        name = maker.name("v")
        lines.append(f"{name} = {maker.pick(maker.load, maker.leaf)(type, scope)}")
        scope = scope.knowing(name, type)
    for _ in range(maker.pick(0, 0, 1, 2)):
        name, type = maker.name("own"), maker.pick(*maker.types)
        lines += [f"{name} = cube.local({_element(type)}, {LOCAL})", f"for k in range({LOCAL}):"]
        lines.append(f"    {name}[k] = {maker.value(type, scope.counting('k'), 1)}")
        maker.locals[name] = type
    for _ in range(maker.pick(0, 0, 0, 1, 1, 2)):
        name, type = maker.name("ours"), maker.pick(*maker.types)
        lines += [f"{name} = cube.shared({_element(type)}, cube.CUBE_DIM)", f"{name}[u] = {maker.leaf(type, scope)}"]
        maker.shared[name] = type
    maker.counts = maker.atomics and maker.chance(0.5)
    each_count = f"for k in range(u, {TOTALS}, cube.CUBE_DIM):"
    if maker.counts:
        lines += [f"counts = cube.shared(i32, {TOTALS})", each_count, "    counts[k] = 0", BARRIER]

    # One fault would hide the loss of another's check, so only one statement may have any.
    stray = maker.pick(0, 0, 1, 2) if maker.bounds == "checked" and maker.chance(0.5) else None
    for place in count():
        maker.strays = maker.bounds == "masked" or place == stray
        statements, scope = maker.block(scope, length=1)
        lines += statements
        if maker.fuel <= 0:
            break
    if maker.counts:
        lines += [BARRIER, each_count, "    cube.atomic_add(totals_i32, (0, k), counts[k])"]
    results = [*scope.variables, *((f"{name}[{maker.pick(0, 1, LOCAL - 1)}]", t) for name, t in maker.locals.items())]
    for place, (result, type) in enumerate(results):
        if maker.chance(0.85):
            lines.append(f"out_{type}[i, {place % ROW}] {'+' if type in FLOATS else '^'}= {result}")
    return lines


def _element(type: str) -> str:
    return "i64" if type == "int" else type


def _argument(maker: Idioms, name: str, units: int, names: list[str]) -> object:
    """What `case.py` makes an argument of: a number, a type with a number, or a type, a shape and a layout."""
    role, *words = name.split("_")
    type = _element(words[-1] if words else "int")
    if name == "n":
        return maker.pick(0, 1, 2, 3, 5, 8, 13)
    if role == "arg":
        number = ast.literal_eval(maker.literal(name[4:]))
        return number if type in ("i64", "bool") else (type, number)
    if name == "mirror" and "out_int" in names and maker.chance(0.6):
        return "out_int"
    shape = {
        "in": (units + maker.pick(4, 4, 5, 9),),
        "table": (maker.pick(4, 5, 9), maker.pick(4, 7, 8)),
        "line": (units,),
        "pairs": (2 * units,),
        "spread": (maker.pick(0, 1, units, 3 * units + 2),),
        "totals": (len(KINDS), TOTALS),
    }.get(role, (units, ROW))
    layouts = ("strided", "reversed", "transposed", *["broadcast"] * (role in ("in", "table")))
    return type, shape, "packed" if maker.chance(0.7) else maker.pick(*layouts)
