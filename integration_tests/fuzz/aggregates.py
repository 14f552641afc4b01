"""Kernels of the values that exist only in the frontend: complex numbers, records, tuples, lists, vectors and views.

They are filled in from forms, where `<point>` stands for any expression of that type and `$point` for a variable.
Numbers stay small and whole, so every result is exact. A `list` may have aliases but is always the same, and an `own`
list is replaced but has no alias. Only a `tangled` kernel does both to one list, for which it may be refused.
"""

import re
from dataclasses import replace
from itertools import count

from integration_tests.fuzz.case import Drawn
from integration_tests.fuzz.expressions import ROW, Expressions, Scope
from integration_tests.fuzz.statements import Lines, indent

#: The line that marks a case which the frontend may refuse.
TANGLED = "TANGLED = True"
_CLASSES = """
import dataclasses, enum, typing
@cube.func
def same(value):
    return value
class Mode(enum.Enum):
    A, B, C = 3, 4, 5
class Point(typing.NamedTuple):
    x: int
    y: int = 2
    def __add__(self, other):
        return Point((self.x + other.x) % 17, (self.y - other.y) % 13)
    def ordered(self):
        if self.x > self.y:
            return Point(y=self.x, x=self.y)
        return self
@dataclasses.dataclass(frozen=True)
class Body:
    at: Point
    z: cube.c64
    @property
    def size(self):
        return self.at.x if self.z.real > 2 else self.at.y
@dataclasses.dataclass(frozen=True)
class Bag:
    items: list
    count: int
    def put(self, value):
        self.items[self.count % 3] = value
        return Bag(self.items, self.count + 1)
"""

#: By type, the forms of its expressions. The first serves where there is no variable and no depth left.
_FORMS = {
    "int": "(<int> + <int>) % 17; <int> * <int> % 11; <digit>; int(<complex>.real); int(<complex>.imag); <pair>[0]; "
    "<point>.x; <point>[<int> % 2]; <body>.size; <body>.at.y; <mode>.value; int(<vector>[<int> % 3]); $bag.count; "
    "<list>[<int> % 3]; $own[<int> % 3]; $own[-1]; sum(<list>) % 19; max($own); $rows[<int> % 2][<int> % 3]; "
    "len($view); $view[<int> % len($view)] % 17; $table[<int> % 2].x; (<int>, <int>, 4)[<int> % 3]",
    "bool": "<int> % 2 == 0; <int> < <int>; <int> % 3 != 1; (<bool> and <bool>); (<bool> or not <bool>); "
    "<complex> == <complex>; <pair> != <pair>; <point> <= <point>; <body> == <body>; <mode> is <mode>; "
    "any(<vector> > <vector>); <int> in <list>; <list> < $own; (<int>, <int>) > <point>; $own == <own>",
    "complex": "complex(<int>, <int>); 2j; <complex>.conjugate(); <complex> * 1j; 1 - <complex>; <pair>[1]; <body>.z; "
    "complex(int((<complex> * <complex>).imag) % 7, 1); (<complex>, <complex>)[<int> % 2]",
    "pair": "(<int>, <complex>); (0, 1j); <pair>[:1] + (<complex>,); (<pair>, <pair>)[<int> % 2]",
    "point": "Point(<int>, <int>); Point(<digit>); <point> + <point>; <point>.ordered(); <point>._replace(y=<int>); "
    "<body>.at; $points[<int> % 2]; $table[<int> % 2]; max(<point>, <point>); min($points); Point(*<list>[1:])",
    "body": "Body(Point(<int>), complex(1, <int>)); Body(<point>, <complex>); dataclasses.replace(<body>, at=<point>)",
    "mode": "Mode(3 + <int> % 3); Mode.A; Mode.C; (<mode>, Mode.B)[<int> % 2]",
    "vector": "cube.Vector[f32, 3](<int>, 1, <int>); cube.Vector[f32, 3](*<list>); <vector>[::-1]; 2 - <vector>; "
    "(<vector> * <vector>) % 8; $vectors[<int> % 2]",
    "view": "$view; <view>[::-1]; <view>[:: 1 + <int> % 2]; $view[<int> % len($view) :]; <view>[: 1 + <int> % 9]; "
    "<view>[-1 - <int> % 9 :]; $grid[<int> % 2]; $grid.T[<int> % 4]; $grid[::-1, <int> % 4]",
    "own": "[<int>, <int>, <int>]; [0] * 3; list(<list>); $own[::-1]; [each + 1 for each in $own]; "
    "[*$own[1:], <int>]; $rows[<int> % 2].copy()",
    "list": "[<int>, 0, <int>]; $rows[0]; $rows[-1]; $bag.items",
    "rows": "[<list>, <list>]; (<list>, <list>); [<list>] * 2; $rows[::-1]",
    "bag": "Bag(<list>, <int>)",
    "points": "[<point>, <point>]",
    "vectors": "[<vector>, <vector>]",
}
#: These may be rebound, chosen at run time and returned.
_VALUES = ("int", "complex", "pair", "point", "body", "mode", "vector", "view", "own")
#: A kernel has a few of these groups of types.
_GROUPS = ("complex pair", "point body complex", "point points", "point table", "vector vectors", "view", "mode")
_GROUPS += ("list own", "list rows", "list bag", "list own rows bag")

#: `<effect>` is an integer whose evaluation may change lists and memory.
_STATEMENTS = (
    "out_int[i, <int> % 4] += <effect>; $int += <effect> % 5; $complex += 1j; $complex *= -1j; "
    "$int, $complex = <pair>; $int, _ = <point>; $point += <point>; $vector += 1; "
    "$vector[<int> % 3] = <effect>; $vector[<int> % 3] += <effect> % 5; "
    "$vectors[<int> % 2] = <vector>; $vectors[<int> % 2][<int> % 3] += <int>; "
    "$list[<int> % 3] = <effect>; <list>[<int> % 3] += <effect> % 5; $own[<int> % 3] -= <effect> % 5; "
    "$list[0], $own[<int> % 3] = $own[1], <effect>; $bag.items.append($bag.items.pop(0)); $own.append($own.pop(1)); "
    "$int, *$own = (<int>, *<list>); $rows[<int> % 2][<int> % 3] += <effect> % 5; $rows[<int> % 2][1] = <effect>; "
    "$bag = $bag.put(<effect>); $bag.items[<int> % 3] += <effect> % 5; $points[<int> % 2] = <point>; "
    "$points[<int> % 2] += <point>; $view[<int> % len($view)] += <effect>; <view>[0] = <effect>; "
    "$table[<int> % 2] = <point>; $table[<int> % 2].y += <effect> % 5; $table.x[<int> % 2] = <effect>; "
    "$list = same($list); $rows = same($rows); $table[0], $table[1] = $table[1], <point>"
)
#: What a `for` runs over, and the type of its items.
_ITERABLES = {"range(<int> % 4)": "int", "range(1 + <int> % 3)": "int", "range(2)": "int"}
_ITERABLES |= {"cube.unroll(range(2))": "int", "<list>": "int", "$rows": "list", "$points": "point", "$table": "point"}
_ITERABLES |= {"$grid": "view"}
#: Integers that between them show the whole of a variable.
_SHOWN = {
    "int": "$", "complex": "int($.real); int($.imag)", "pair": "$[0]; int($[1].imag)", "point": "$.x; $.y",
    "body": "$.at.x; $.at.y; int($.z.real)", "mode": "$.value", "vector": "int($[0]); int($[1]); int($[2])",
    "view": "len($); $[0] % 17", "own": "$[0]; $[1]; $[2]", "list": "$[0]; $[1]; $[2]", "bag": "$.count; $.items[1]",
    "rows": "$[0][0]; $[0][2]; $[1][1]; $[1][2]", "points": "$[0].x; $[1].y", "vectors": "int($[0][1]); int($[1][2])",
    "table": "$[0].x; $[0].y; $[1].x; $[1].y",
}  # fmt: skip
_HOLE = re.compile(r"<(\w+)>|\$(\w+)")


class Aggregates(Expressions):
    def __init__(self, seed: int, small: bool, tangled: bool = False) -> None:
        super().__init__(seed)
        self.plain, self._small, self._tangled = True, small, tangled
        groups = self.random.sample(_GROUPS, 1 if small else self.pick(1, 2, 2))
        groups += [self.pick("list own", "list rows")] if tangled else []
        self._values = _VALUES + ("list",) * tangled
        self.types = tuple(dict.fromkeys(" ".join(["int", *groups]).split()))
        self._numbers, self._fuel = count(), 0

    def draw(self) -> Drawn:
        helpers = [line for _ in range(self.pick(0, 1, 1, 0 if self._small else 2)) for line in self._helper()]
        helpers += [TANGLED] * self._tangled
        lines = ["i = cube.ABSOLUTE_POS", "first, second = in_int[i] % 13, in_int[i + 1] % 7"]
        scope = Scope((("first", "int"), ("second", "int")))
        if "view" in self.types:
            lines += ["view = own_int[i]", "grid = view.reshape(2, 4)"]
            scope = scope.knowing("view", "view").knowing("grid", "grid")
        if "table" in self.types:
            lines += ["table = cube.local(Point, 2)", "table[0] = table[1] = Point(first, second)"]
            scope = scope.knowing("table", "table")
        for type in self.types[1:] + self.types[1:2]:
            if type in _FORMS:
                line, scope = self._define(type, scope)
                lines.append(line)
        self._fuel = self.pick(1, 2, 3) if self._small else self.pick(4, 6, 9)
        lines += self._block(scope, self._fuel)
        for place, (name, type) in enumerate(scope.variables):
            if type in _SHOWN:
                parts = enumerate(_SHOWN[type].replace("$", name).split("; "))
                lines.append(f"out_int[i, {place % ROW}] ^= {' + '.join(f'{part} * {99**k}' for k, part in parts)}")
        units = self.pick(7, 16, 33)
        arguments: dict[str, object] = {"in_int": ("i64", (units + 1,), "packed")}
        arguments["out_int"] = "i64", (units, ROW), "packed"
        arguments["own_int"] = "i64", (units, 8), self.pick("packed", "reversed", "transposed")
        return Drawn(self.launch((1, 1, 1), (units, 1, 1)), arguments, lines, [_CLASSES, *helpers])

    def _helper(self) -> Lines:
        types = ("int", *self.random.choices(self.types[1:], k=self.pick(1, 1, 2)))
        parameters = tuple((self._name(type), type) for type in types)
        result = self.pick("int", "int", *(type for type in types if type in self._values))
        name, scope = self._name("helper"), Scope(parameters, arrays=False, returns=result, depth=1)
        self._fuel = self.pick(1, 2) if self._small else self.pick(2, 3, 4)
        body = [*self._block(scope, self._fuel), f"return {self._value(result, scope)}"]
        self.helpers.append((name, types, result))
        return ["@cube.func", f"def {name}({', '.join(name for name, _ in parameters)}):", *indent(body)]

    def _name(self, type: str) -> str:
        return f"{type}{next(self._numbers)}"

    def _define(self, type: str, scope: Scope) -> tuple[str, Scope]:
        name = self._name(type)
        return f"{name} = {self._effect(type, scope)}", scope.knowing(name, type)

    def _block(self, scope: Scope, length: int = 2) -> Lines:
        lines: Lines = []
        for _ in range(length):
            if self.chance(0.15) and (types := [each for each in _FORMS if self._has(each, scope) and each != "bool"]):
                line, scope = self._define(self.pick(*types), scope)
                lines.append(line)
            if self._fuel > 0 or not lines:
                self._fuel -= 1
                lines += self._statement(scope)
        return lines

    def _statement(self, scope: Scope) -> Lines:
        inner, nests = replace(scope, depth=scope.depth + 1), scope.depth < 3
        forms = [form for form in self._usable(_STATEMENTS.split("; "), scope) if scope.arrays or "out_int" not in form]
        return self.one_of(
            (5, lambda: [self._fill(self.pick(*forms), scope)]),
            (3, lambda: [self._rebinding(scope)]),
            (2 * nests, lambda: self._if(inner)),
            (3 * nests, lambda: self._loop(inner)),
            (2 if scope.loop or scope.returns else 0.2, lambda: self._jump(scope)),
        )

    def _rebinding(self, scope: Scope) -> str:
        name, type = self.pick(*(each for each in scope.variables if each[1] in self._values))
        other = self._variable(type, scope)
        if other != name and self.chance(0.4):
            return f"{name}, {other} = {other}, {name}"
        return f"{name} = {self._effect(type, scope)}"

    def _if(self, scope: Scope) -> Lines:
        lines = [f"if {self._value('bool', scope)}:", *indent(self._block(scope))]
        return [*lines, "else:", *indent(self._block(scope, 1))] if self.chance(0.4) else lines

    def _loop(self, scope: Scope) -> Lines:
        iterable = self.pick(*self._usable([*_ITERABLES], scope))
        name, inside = self._name(_ITERABLES[iterable]), replace(scope, loop="plain")
        if self.chance(0.25):
            lines = [f"{name} = 0", f"while {name} < {self._value('int', scope)} % 4:", f"    {name} += 1"]
        else:
            lines, inside = (
                [f"for {name} in {self._fill(iterable, scope)}:"],
                inside.knowing(name, _ITERABLES[iterable]),
            )
        lines += indent(self._block(inside, 3))
        return [*lines, "else:", *indent(self._block(scope, 1))] if self.chance(0.15) else lines

    def _jump(self, scope: Scope) -> Lines:
        leaving = f"return {self._effect(scope.returns, scope)}" if scope.returns else "return"
        jump = self.pick(leaving, *("break", "continue") * 2 * bool(scope.loop))
        before = self._block(replace(scope, depth=3), 1) if self._fuel > 0 and self.chance(0.5) else []
        return [f"if {self._value('bool', scope)}:", *indent([*before, jump])]

    def _effect(self, type: str, scope: Scope) -> str:
        """An expression that may call a helper. Its arguments call none, so a row that they chose is never stale."""
        helpers = [each for each in self.helpers if each[2] == type and all(self._has(t, scope) for t in each[1])]
        if not helpers or self.chance(0.4):
            return self._value(type, scope)
        name, types, _ = self.pick(*helpers)
        holes = [f"<{each}>" for each in types]
        # A row that is chosen at run time must be the helper's only way to a list, and a bag would resize it.
        if types == ("int", "list") and "bag" not in self.types:
            holes[1] = self.pick(*self._usable(["<list>", "$own", "$rows[<int> % 2]"], scope))
        call = self._fill(f"{name}({', '.join(holes)})", scope, 1)
        return self._fill(f"({call} if <bool> else <{type}>)", scope, 1) if self.chance(0.2) else call

    def _value(self, type: str, scope: Scope, depth: int = 2) -> str:
        if type == "digit":
            return str(self.random.randrange(6))
        name, forms = self._variable(type, scope), _FORMS.get(type, f"${type}").split("; ")
        if name and (depth <= 0 or self.chance(0.4)):
            return f"{name}.copy()" if type == "own" else name
        choice = [f"<{type}> if <bool> else <{type}>"] * (type in self._values)
        form = self.pick(*self._usable(forms + choice, scope)) if depth > 0 else forms[0]
        return f"({self._fill(form, scope, depth - 1)})"

    def _variable(self, type: str, scope: Scope) -> str:
        return self.pick(*[name for name, own in scope.variables if own == type] or [""])

    def _has(self, type: str, scope: Scope) -> bool:
        can_be_made = type in self.types and type not in ("view", "table")
        return can_be_made or type in ("bool", "digit", "effect") or any(own == type for _, own in scope.variables)

    def _usable(self, forms: list[str], scope: Scope) -> list[str]:
        held = {type for _, type in scope.variables}
        return [
            form
            for form in forms
            if all(self._has(made, scope) if made else named in held for made, named in _HOLE.findall(form))
        ]

    def _fill(self, form: str, scope: Scope, depth: int = 1) -> str:
        names = {type: self._variable(type, scope) for _, type in _HOLE.findall(form) if type}  # one of each type

        def filled(hole: re.Match[str]) -> str:
            if hole[2]:
                return names[hole[2]]
            return self._effect("int", scope) if hole[1] == "effect" else self._value(hole[1], scope, depth)

        return _HOLE.sub(filled, form)
