"""Each function gives in a kernel what it gives in Python."""

import itertools
import textwrap

import numpy as np
import pytest

BEFORE = """
class Colour(enum.Enum):
    RED = 3
    GREEN = 5
    BLUE = 9

class Level(enum.IntEnum):
    LOW = 1
    HIGH = 7

class Point(NamedTuple):
    x: int
    y: int = 4

    def norm(self):
        return abs(self.x) + abs(self.y)

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

@dataclasses.dataclass(frozen=True)
class Box:
    low: Point
    size: int = 2

    @property
    def high(self):
        return self.low + Point(self.size, self.size)

    @staticmethod
    def unit():
        return Box(Point(0, 0), 1)

    @classmethod
    def at(cls, x):
        return cls(Point(x, x))

@dataclasses.dataclass(frozen=True)
class Run:
    start: int
    count: int
    note: int = dataclasses.field(default=0, compare=False)

    def __len__(self):
        return abs(self.count)

    def __getitem__(self, at):
        return self.start + at

    def __contains__(self, value):
        return 0 <= value - self.start < self.count

    def __iadd__(self, more):
        return Run(self.start, self.count + more)

@dataclasses.dataclass(frozen=True)
class Parity:
    value: int

    def __eq__(self, other):
        return self.value % 2 == other.value % 2

@dataclasses.dataclass(frozen=True, order=True)
class Rank:
    major: int
    minor: int

class Mode(enum.StrEnum):
    NONE = ""
    WRAP = "wrap"

@cube.func
def bump(items, at, by=1):
    items[at] += by

@cube.func
def bumped(items, at):
    items[at] += 1
    return items

@cube.func
def pair(a, b):
    if a > b:
        return [a, b]
    made = [b]
    made.append(a)
    return made

@cube.func
def power(x, n):
    return 1 if n == 0 else x * power(x, n - 1)

@cube.func
def total(first, *rest, scale=1):
    return scale * sum(rest, first)

TABLE = (3, 1, 4, 1, 5, 9, 2, 6)
GRID = np.arange(12).reshape(3, 4) ** 2
SETTINGS = {"step": 3}
RUN = Run(10, 5)
"""

FUNCTIONS = {
    "early returns": """
        if a < 0: return 1
        if b < 0:
            if a > 2: return 2
            a += 10
        elif b > 4:
            return 3
        return a + b""",
    "returns in empty branches": """
        if a > 0:
            if b > 0:
                if a > b: return 1
        return 2""",
    "break and continue": """
        s = 0
        for i in range(a, 9):
            if i % 3 == 0: continue
            s += i
            if s > 4 * b: break
            if i == 4:
                s *= 2
                continue
            s += 1
        return s""",
    "return from a nest": """
        for i in range(5):
            j = 0
            while j < i:
                if i * j == a + b: return 100 * i + j
                j += 1
        return -1""",
    "loop else": """
        for i in range(2, 6):
            if a % i == 0:
                found = i
                break
        else:
            found = -b
        while b > 0:
            b -= 2
            if b == 1: break
        else:
            found += 100
        return found""",
    "break in an else leaves the outer loop": """
        s = 0
        for i in range(4):
            for j in range(b):
                if j == a: break
            else:
                s += 10
                if i == 2: break
                continue
            s += 1
        return s""",
    "assigned only inside": """
        while True:
            half = a // 2
            if half < 2: break
            a = half
        for k in range(3):
            last = k * b
        return half + last + k""",
    "loop variable": """
        i = 77
        for i in range(a, b, 2):
            i += 1
        return i""",
    "steps": """
        s = 0
        for i in range(a, b, 2 if a < b else -3): s = 3 * s + i
        for i in reversed(range(a, b)): s = 2 * s + i
        for i in reversed(range(a, 9, 4)): s = 2 * s + i
        for i, j in enumerate(range(b, a, -2), 5): s += i * j
        for i, j in zip(range(a), range(b, 20)): s += i - j
        return s""",
    "unrolled jumps": """
        s = 0
        for i in cube.unroll(range(60)):
            if i == a: continue
            s += i
            if i > 9 * b: break
            if s == 13: return -1
        else:
            s = -s
        return s""",
    "a flag that is wanted late": """
        for k in cube.unroll(range(3)):
            match a:
                case 0:
                    for _ in range(b): return 5
                case 1 | 3:
                    break
            b += k
        return b""",
    "guarding reads": """
        i = 0
        while i < len(TABLE) and TABLE[i] != a: i += 1
        if b < 0 or TABLE[b] == 1: return i
        if 0 <= a < 8 and (v := TABLE[a]) > 3 and b != 4: i += v
        return 10 * i""",
    "values of and, or": "return (a and b) + 10 * (a or b) + 100 * (a > 1 and b or 7) + (not a)",
    "chains": "return (0 <= a < b <= 5) + 2 * (a in (1, 3)) + 4 * (b not in range(1, 4)) + 8 * ((a, b) == (3, 3))",
    "swap": """
        for _ in range(5): a, b = b, a + b
        (p, q), *others, r = (a, b), 1, a, 2
        return p - q + len(others) + others[1] * r""",
    "match": """
        match a % 5, b > 0:
            case (0 | 1, True): r = 1
            case (2, _) if b > 3: r = 2
            case (k, False): r = 10 + k
            case _: return 0
        return r""",
    "enums": """
        colour = Colour.RED
        for _ in range(a):
            colour = Colour.GREEN if colour is Colour.RED else Colour.BLUE
        level = Level.HIGH if b > 2 else Level.LOW
        match colour:
            case Colour.GREEN: return level + 1
        return colour.value * level + (Colour(3 + 2 * (b % 2)) == colour)""",
    "records": """
        p = Point(a)
        for i in range(b):
            p = p + Point(y=i, x=1) if i % 2 else p._replace(x=-p.x)
        box = dataclasses.replace(Box.at(b), low=p)
        x, y = box.high
        return x * y + p.norm() + p[1] + Box.unit().size + (p == Point(a, 4))""",
    "lists": """
        sums = [0] * 3
        alias = sums
        for i in range(b):
            for j in cube.unroll(range(3)): sums[j] += i * j
            if i == a: bump(alias, 0, by=50)
        return sum(v * w for v, w in zip(alias, (1, 10, 100))) + sums[a % 3]""",
    "a list changed only by a helper": """
        counts = [0, 0]
        for i in range(b): bump(counts, (i + a) % 2)
        return 10 * counts[0] + counts[1]""",
    "nested lists": """
        rows = [[i + j for j in range(2)] for i in range(2)]
        first = rows[0]
        for i in range(b):
            rows[0][1] += a
            first[0] += rows[1][i % 2]
        return first[1] + 100 * rows[0][0]""",
    "replaced lists": """
        rows, window = [[a, 0], [0, b]], [0, 0, 0]
        for i in range(b):
            rows[0] = [rows[1][1], rows[0][0] + i]
            window = window[1:] + [i]
        window += pair(a, b)
        return window.pop() + sum(window) + 7 * rows[0][1] + max(rows[0])""",
    "rows by a run-time index": """
        rows, cells = [[0, 1], [2, 3]], ([[4], [5]], [[6], [7]])
        first = rows[0]
        rows[a % 2][b % 2] = 9
        for i in range(b):
            row = rows[(i + a) % 2]
            row[1] += i
            if i > 1: bump(cells[i % 2][a % 2], 0, by=row[0])
        return sum(v * 13**at for at, v in enumerate(first + rows[1] + cells[0][0] + cells[0][1] + cells[1][1]))""",
    "swapped rows": """
        rows = [[1, 2], [3, 4], [5, 6]]
        rows[a % 3], rows[0] = rows[0], rows[a % 3]
        rows[0][b % 2] *= 2
        return sum(v * 13**at for at, v in enumerate(rows[0] + rows[1] + rows[2]))""",
    "a loop sees its list change": """
        sums = same = [a, b]
        sums *= 2
        for i, v in enumerate(sums):
            if i < 3 and v > 0: sums[i + 1] += v
        for v in reversed(sums): sums[0] += v
        return 100 * same[0] + same[3]""",
    "special methods": """
        run = Run(a, b)
        run += 2
        flags = bool(run), 4 in run, run == Run(a, b + 2, note=1), Parity(a) != Parity(b)
        return sum(flag << at for at, flag in enumerate(flags)) + 16 * len(run) + 1000 * RUN[a]""",
    "enums of strings": """
        mode = Mode.WRAP if a > b else Mode.NONE
        return (mode == "wrap") + 2 * bool(mode) + 4 * (mode != "") + 8 * (mode == None)""",
    "run-time ranges": """
        low, high = range(a, a + 2)
        return (b in range(a)) + 2 * (3 in range(a, b)) + 4 * low * high""",
    "a vector as a sequence": """
        match Vector[i32, 2](a, b):
            case (3, other): return other
        return -9""",
    "cmath of a real number": "return round(8 * cmath.sqrt(a).imag + 100 * cmath.log(b or 1).imag) + np.conjugate(a)",
    "helpers": "return power(a, 3) + total(a, b, 2, scale=b) + total(*(a, b))",
    "tables": "return TABLE[a % 8] + GRID[a % 3, b % 4] + GRID[1][2] + SETTINGS['step'] + (a, b)[a > b]",
    "integer operators": """
        q, r = divmod(a * 7, b or 5)
        return q * 100 + r + a ** 3 + 2 ** abs(b) + a ** abs(b) + (a << 3 >> 1 ^ ~b) + a.bit_length()""",
    "rounding": "return round(a / 2) + int(b / 2) + min(a, b, 2) + max([a, b])",
    "counting": "return b.bit_count() + any(v > 3 for v in (a, b)) + 2 * all([a, b])",
    "complex": """
        z = 0
        for _ in range(b): z = z * 1j + complex(a, 1) / (1 + 1j)
        return int(8 * z.real + 2 * (z.conjugate() ** 2).imag)""",
    "widening": """
        x, y, z = 1, 1, 1
        for _ in range(b):
            x, y, z = y, z, z / 2
        return int(64 * (x + y + z)) + a""",
    "a loop gives a name the same list": """
        items = alias = [a, 0]
        for i in range(b): alias = bumped(alias, i % 2)
        return 10 * items[0] + items[1]""",
    "a loop gives a name other lists": """
        items = first = [0, 0]
        for i in range(b):
            if i: a += 12 // items[0]
            items = pair(i + 1, 2)
        return 10 * items[0] + first[0] + a""",
    "a loop learns each list's own type": """
        own, total = ([0],), 0
        for i in range(a):
            own, whole, halves = ([i],), [2**60 + 1], [0]
            for _ in range(b):
                whole[0] += 2
                halves[0] += 0.5
            total += int(whole[0]) % 8 + int(halves[0])
        return total + own[0][0]""",
    "a helper changes a divisor that starts at 0": """
        counts, held = [0, 0], ([0],)
        for i in range(b):
            for j in range(2):
                if i: a += power(12 // counts[0], 2) + sum([7 % each for each in held[0]])
            bump(counts, 0)
            bump(held[0], 0, by=2)
        return a""",
    "a helper changes what a while tests": """
        items = [0]
        while items[0] < 5: bump(items, 0, 2)
        return items[0] + a""",
    "a helper changes what a comprehension walks": """
        items = [a, b, 1]
        return sum([bumped(items, 2)[0] + each for each in items])""",
    "ordering sequences": """
        best = -9, 0
        for i in range(b): best = max((a * i % 5, i), best)
        flags = (a, b) < (1, 3, 0), [a] >= [b], Point(a, b) <= (3, 1), (b, (a, 1)) > (3, (1, 1))
        flags += Rank(a, b) < Rank(1, 3), min([Point(b, 0), Point(a)]).y
        return sum(flag << at for at, flag in enumerate(flags)) + 999 * best[1]""",
    "the type of an int": """
        own = type(a)
        flags = own is int, own is not int, own is float, own == int, own in (int, float), issubclass(own, int)
        return sum(flag << at for at, flag in enumerate(flags))""",
    "dead variables need no common type": """
        t = (a, b)
        for i in range(b):
            t = i
            a += t
        if a > 3: t = None
        return a""",
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_same_as_python(lab, name):
    body = textwrap.indent(textwrap.dedent(FUNCTIONS[name]).strip("\n"), "    ")
    kernel = lab.kernel(
        "out[0] = f(a, b)", "out: Array[i64], a: int, b: int", f"{BEFORE}\n@cube.func\ndef f(a, b):\n{body}"
    )
    (ir,) = lab.trace(kernel).module.kernels
    for a, b in itertools.product((-3, 0, 1, 3, 4, 7), (-2, 0, 1, 3, 4, 6)):
        out = np.zeros(1, np.int64)
        lab.run(ir, out=out, a=a, b=b)
        assert out[0] == kernel.__wrapped__.__globals__["f"](a, b), (a, b)


VIEWS = [
    "x[a:b]", "x[a:]", "x[:b]", "x[::-1]", "x[a:b:2]", "x[b:a:-2]", "x[a::b or 1]", "x[:a:b or -1]", "x[1:][:-1][a:]",
    "x.reshape(3, -1)[1, a:]", "x.reshape((2, 3, 2))[..., 1][-1]", "x.reshape(3, 4).T[2]", "x[::2].reshape(2, 3)[:, 1]",
    "x.reshape(3, 4)[1:].reshape(-1)[:b]", "x.view(np.int16)[a:]", "x[2:].view(np.int64)", "x.view(np.uint8)[4::4]",
]  # fmt: skip


@pytest.mark.parametrize("view", VIEWS)
def test_views_are_numpys(lab, view):
    body = f"v = {view}\nout[-1] = len(v)\nfor i, item in enumerate(v):\n    out[i] = item"
    ir = lab.ir(body, "x: Array[i32], out: Array[i64], a: int, b: int")
    x = np.arange(12, dtype=np.int32) * 70_001
    for a, b in itertools.product((-20, -3, 0, 5, 20), (-20, -2, 0, 7, 20)):
        out = np.zeros(40, np.int64)
        lab.run(ir, x=x, out=out, a=a, b=b)
        assert out[: out[-1]].tolist() == eval(view, {"x": x, "a": a, "b": b, "np": np}).tolist(), (a, b)


def test_a_view_moves_through_a_loop(lab):
    kernel = lab.kernel("v = x\nwhile len(v) > 1:\n    v[0] = len(v)\n    v = v[1::2]", "x: Array[i32]")
    x = np.zeros(12, np.int32)
    lab.run(kernel, x=x)
    assert x.tolist() == [12, 6, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0]


def test_updating_a_lane_keeps_what_the_right_side_did_to_others(lab):
    before = "@cube.func\ndef poke(vectors):\n    vectors[0][1] = 9\n    return 1"
    body = "vectors = [Vector[f32, 2](n)]\nvectors[0][0] += poke(vectors)\nx[0], x[1] = vectors[0]"
    x = np.zeros(2, np.float32)
    lab.run(lab.kernel(body, before=before), x=x, n=4)
    assert x.tolist() == [5, 9]


def test_a_row_unpacks(lab):
    x = np.int32([[1, 2, 3], [0, 0, 0]])
    lab.run(lab.kernel("x[1, 2], x[1, 0], x[1, 1] = x[0]", "x: Tensor[i32, 2]"), x=x)
    assert x[1].tolist() == [2, 3, 1]


def test_records_in_memory_have_numpys_layout(lab):
    before = "class Cell(NamedTuple):\n    tag: u8\n    at: Vector[f32, 2]\n    z: c128\n"
    body = """
        spare = cube.local(Cell, 2)
        spare[1] = cells[0]._replace(tag=9)
        spare[1].at[0] += 1
        cells[1] = spare[1]
        cells.z.imag[1] = cells.at[0, 1]
    """
    cells = np.zeros(2, np.dtype([("tag", "u1"), ("at", "f4", 2), ("z", "c16")], align=True))
    cells[0] = 1, (2, 3), 4 + 5j
    lab.run(lab.kernel(body, "cells: Array[Cell]", before), cells=cells)
    assert (cells[1]["tag"], cells[1]["at"].tolist(), cells[1]["z"]) == (9, [3, 3], 4 + 3j)


def test_print(lab):
    body = "print('n', n, (n, 'a'), [1.5], Vector[i32, 2](n), sep='|')\nprint(f'{n}% of {math.pi:.2f}{{', end='')"
    assert lab.run(lab.kernel(body, "n: int"), n=3) == "n|3|(3, 'a')|[1.5]|[3, 3]\n3% of 3.14{"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[n] = 1", "index 4 of x"),
        ("x[0] = x[1 - n]", "index -3 of x"),
        ("tile = cube.local(f32, (4, 8))\ntile[n][0] = 1", "index 4 of tile"),
        ("x[0] = (1, 2)[n]", "index 4"),
        ("a, b = x[1:]", "exactly 2 values"),
        ("x[0] = 1 // (n - 4)", "by zero"),
        ("x[0] = 2 ** -n", "negative power"),
        ("for i in range(0, 9, n - 4): pass", "cannot be zero"),
        ("x.reshape(n - 1, -1)", "another number of elements"),
        ("x.reshape(2, 2)[:, :: n - 5].reshape(4)", "not contiguous"),
        ("x[n - 3 : 3].view(f64)", "unaligned"),
        ("assert n < 4", "n < 4"),
        ("assert n < 4, f'{n} is over {2 + 1:02}'", "{n} is over 03"),
        ("if n: assert False, 'unreachable'", "unreachable"),
    ],
)
def test_faults(lab, body, message):
    with pytest.raises(lab.Fault) as caught:
        lab.run(lab.kernel(body), x=np.zeros(4, np.float32), n=4)
    assert message in str(caught.value)


def test_masked_reads_give_zero_and_writes_are_dropped(lab):
    body = """
        row = x[n]
        row[0] = x[0, n] = 9
        x[0, 0] = row[1] + x[0, n] + (5, 6)[n] + ((5,), (6,))[n][0] + 7 // (n - 2)
    """
    x = np.ones((2, 2), np.int32)
    lab.run(lab.kernel(body, "x: Tensor[i32, 2], n: int", options="bounds='masked'"), x=x, n=2)
    assert x.tolist() == [[0, 1], [1, 1]]
