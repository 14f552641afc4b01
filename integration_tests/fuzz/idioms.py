"""Short patterns that passes look for and that chance would seldom write, each right at its limit.

Where a case has strays, an index may be one past that limit.
"""

from integration_tests.fuzz.cooperation import BARRIER, Cooperation
from integration_tests.fuzz.expressions import COMPARISONS, LOCAL, ROW, Scope
from integration_tests.fuzz.statements import Lines, indent

_HIDDEN_LENGTH = "(table.shape[1] ^ n ^ (n + in_int[0] * (u >> 20)))"  # no analysis sees that it is the shape


class Idioms(Cooperation):
    def statement(self, scope: Scope) -> Lines:
        if not scope.arrays or scope.trips > 16 or not self.chance(0.6 if self.strays else 0.25):
            return super().statement(scope)
        total = scope.variables[0][0]  # an int
        whole_cube = scope.depth == 0 and not self.returns
        return self.one_of(
            (4, lambda: self.nested_guards(total, scope)),
            ((2 + 2 * self.strays) * (scope.trips == 1), lambda: self.walk(total)),
            (2.5 * (scope.trips == 1), lambda: self.cut_short(total)),
            (1 + 2 * self.strays, lambda: self.neighbours(total)),
            (1.5, lambda: self.counting(total, scope)),
            (1.5, lambda: self.sum_in_memory(total, scope)),
            (1, lambda: self.aliases(total, scope)),
            (1, lambda: self.either_store(scope)),
            (whole_cube, lambda: self.passing_on(total, scope)),
        )

    def _excess(self) -> int:
        return self.strays and self.chance(0.85)

    def _excess_at_one_end(self) -> tuple[int, int]:
        """How far to go before the start, and how far past the end."""
        return self.pick((self._excess(), 0), (0, self._excess()))

    def nested_guards(self, total: str, scope: Scope) -> Lines:
        """Comparisons of the same two values, which almost decide each other."""
        at, limit = self.name("at"), self.pick("n", "5", "table.shape[0]", "table.shape[1]")
        value = self.pick("u", "i", "u - 2", "cube.UNIT_POS_X * 2", scope.counters[-1], self.affine(scope))

        def near() -> str:
            return f"{at} + {self.pick(0, 0, 1)} {self.pick(*COMPARISONS, '!=')} {limit} - {self.pick(0, 0, 1, 2)}"

        lines = [f"{total} += {2**place} if {near()} else 0" for place in range(3)]
        for _ in range(self.pick(1, 2, 2)):
            lines = [f"if {self.pick(near(), near(), f'{at} % {self.pick(3, 4)} == 1')}:", *indent(lines)]
        guard = f"0 <= {at} {'<=' if self._excess() else '<'} table.shape[0]"
        return [f"{at} = {value}", *lines, f"if {guard}:", f"    {total} += table[{at}, 0]"]

    def walk(self, total: str) -> Lines:
        """A loop from the very start to the very end of an axis, whose length the kernel can or cannot see."""
        counter, offset, first = self.name("k"), self.pick(0, 0, 1, 2), self.pick(0, 0, 1, "(u & 1)")
        length, (before, past) = self.pick("table.shape[1]", _HIDDEN_LENGTH), self._excess_at_one_end()
        first, offset = (0, -1) if before else (first, offset)
        element = f"table[{self.pick(0, 'u & 3')}, {counter} + {offset}]"
        head = f"for {counter} in range({first}, {length} - {offset - past}):"
        return [head, f"    {total} = {total} * 3 + {element}"]

    def cut_short(self, total: str) -> Lines:
        """A loop that would be out of bounds, but that leaves in time or has no trips."""
        counter, stores = self.name("k"), self.pick([], [f"out_int[i, 0] = {total}"])
        leave = [f"if {counter} + 1 == {_HIDDEN_LENGTH}:", "    break"]
        left_early = [f"{total} = {total} * 3 + table[0, {counter}]", *stores, *leave, *stores]
        not_by_unit_0 = f"{total} = {total} * 3 + in_int[i - 1 + {self.pick(0, counter)}]"
        return self.pick(
            [f"for {counter} in range(12):", *indent(left_early)],
            [f"for {counter} in range(min(i, 2)):", f"    {not_by_unit_0}"],
        )

    def neighbours(self, total: str) -> Lines:
        """Every input has at least four elements to spare."""
        before, past = self._excess_at_one_end()
        places = range(-before, 6 if past else self.pick(4, 5))
        return [f"{total} += {' - '.join(f'in_int[i + {place}]' for place in places)}"]

    def counting(self, total: str, scope: Scope) -> Lines:
        counter, count, trips = self.name("k"), self.name("count"), self.pick(LOCAL, 12, 12, "n")
        probe = f"{total} += {count} {self.pick(*COMPARISONS)} {self.pick(counter, f'{counter} + 1', trips)}"
        body = [f"if {self.pick('True', self.value('bool', scope.counting(counter), 1))}:"]
        body = [probe, *body, f"    {count} += {self.pick(1, 2)}", probe]
        return [f"{count} = 0", f"for {counter} in range({trips}):", *indent(body), f"{total} += {count} <= {trips}"]

    def sum_in_memory(self, total: str, scope: Scope) -> Lines:
        counter, column = self.name("k"), self.random.randrange(ROW)
        other = self.pick("in_int[i]", f"out_int[i, {counter} & 3]", f"mirror[i, {ROW - 1 - column}]", counter)
        body = [f"out_int[i, {column}] += {other}", *[f"{total} ^= {self.own_element('int', scope)}"] * self.pick(0, 1)]
        return [f"for {counter} in range({self.pick(10, 'n')}):", *indent(body)]

    def aliases(self, total: str, scope: Scope) -> Lines:
        """Where `mirror` is `out_int` backwards, these are one element."""
        column = self.random.randrange(ROW)
        names = f"out_int[i, {column}]", f"mirror[i, {ROW - 1 - column}]"
        stores = [f"{name} = {self.leaf('int', scope)}" for name in names]
        return self.random.sample([*stores, stores[0], *(f"{total} = {total} * 3 + {name}" for name in names)], 4)

    def either_store(self, scope: Scope) -> Lines:
        type = self.pick(*self.types)
        element = self.own_element(type, scope)
        heads = [f"{word} {self.value('bool', scope, 1)}:" for word in ("if", "elif")[: self.pick(1, 2)]]
        return [line for head in (*heads, "else:") for line in (head, *indent(self.update(element, type, scope)))]

    def passing_on(self, total: str, scope: Scope) -> Lines:
        """Shared arrays with short lives, which may take turns in a loop."""
        lines = []
        for array in (self.name("turn") for _ in range(self.pick(2, 3))):
            lines += [f"{array} = cube.shared(i64, cube.CUBE_DIM)", f"{array}[u] = {total} + u", BARRIER]
            lines += [f"{total} = {array}[{self.pick('cube.CUBE_DIM - 1 - u', '(u + 1) % cube.CUBE_DIM')}]"]
            lines += [BARRIER] * self.pick(0, 1)
        return [f"for {self.name('k')} in range(n & 3):", *indent(lines)] if self.chance(0.6) else lines
