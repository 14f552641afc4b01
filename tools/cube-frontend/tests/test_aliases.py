"""A list that is chosen at run time is a copy. Where that would show, the kernel is refused."""

import itertools
import textwrap

import numpy as np
import pytest

BEFORE = """
class Bag(NamedTuple):
    items: list

@cube.func
def bump(items, at):
    items[at] += 1

@cube.func
def either(p, q, n):
    for i in range(n):
        if i == 2: return p
        if i == 3: return q
    return [7, 8]

@cube.func
def f(a, b):
    p, q = [a, 1], [2, b]
"""

#: The line with `# !` has the write that would be missed.
REFUSED = [
    "r = p if a else q\nr[0] = 9  # !\nreturn p[0]",
    "r = p if a else q\nq[0] = 9  # !\nreturn r[0]",
    "r = [0, 0]\nif a: r = p\nr.append(9)  # !\nreturn len(p)",
    "(p if a else q)[0] = 9  # !\nreturn sum(q)",
    "r, s = p if a else q, p if b else q\nr[0] = 9  # !\nreturn s[0]",
    "r = Bag(p) if a else Bag(q)\nr.items.pop()  # !\nreturn p[-1]",
    "r = [p] if a else [q]\nr[0][0] = 9  # !\nreturn max(p)",
    "r = either(p, q, a)\nr[0] = 9  # !\nreturn q.copy()[0]",
    "r = p if a else q\nif b:\n  r[0] = 9  # !\n  return 0 in p\nreturn 0",
    "r = p\nfor i in range(b):\n  p, q = q, p\n  p[0] += 1  # !\nreturn r[0]",
    "r = p if a else q\nfor i in range(b):\n  a += p[0]\n  r[0] += 1  # !\nreturn a",
    "for i in range(b):\n  p[0] += 1  # !\n  a += q[0]\n  q = p\nreturn a",
    "r = [0, 0]\nfor i in range(b):\n  r[0] += 1  # !\n  r, q = q, p\nreturn p[0]",
    "while True:\n  r = p\n  if a: break\n  r = q\n  if b: break\nr[0] = 9  # !\nreturn q[0]",
    "for i in range(2):\n  r = q = [i, i]\nr[0] = 9  # !\nreturn q[0]",
    "r = [p]\nfor i in range(b):\n  r = [q]\n  r[0] = q = [i, i]\nr[0][0] = 9  # !\nreturn q[0]",
    "row = [p, q][a]\np[0] = 9  # !\nr = row if b else [0, 0]\nreturn r[0]",
    "rows = [p, p if b else q]\nrows[a][0] = 9  # !\nreturn p[0]",
    "rows = [[0, 0], [0, 0]]\nrows[a] = p\np[0] = 9  # !\nreturn rows[1][0]",
    "r = [p, q]\nr[a], r[0] = r[0], r[a]\nr[0][0] = 9  # !\nreturn q[0]",
    "r = [p, q, p]\nr[a], r[b] = r[b], r[a]\nr[0][0] = 9  # !\nreturn r[1][0]",
    "rows = [p, q]\nrows[a] = [0, 0]\nrows[1][0] = 9  # !\nreturn q[0]",
]
ACCEPTED = [
    "p[0] += 5\nr = p if a else q\nreturn r[0] + 10 * p[0] + 100 * q[1]",
    "r = p if a else q\nbump(r, 0)\nreturn r[0]",
    "r = list(p if a else q)\nr[0] = 9\np[1] = 5\nreturn sum(r) + 100 * p[0]",
    "r = list(p) if a else [0, 0]\nr[0] = 9\nreturn sum(r) + 100 * p[0]",
    "if a: p, q = q, p\np[0] = 9\nreturn p[1] + 10 * q[0]",
    "r = s = p if a else q\nr[0] = 9\nreturn s[0]",
    "r = p if a else q\nif b:\n  r[0] = 9\n  return r[0]\nreturn p[0]",
    "for i in range(b):\n  q[0] = p[1] + i\n  q[1] = p[0]\n  p, q = q, p\nreturn p[0] + 10 * q[1]",
    "for i in range(b):\n  if i != a: p = [i, p[0]]\n  p[1] += q[0]\nreturn p[0] + 10 * p[1]",
    "for i in range(b):\n  new = [0, 0]\n  new[0] = p[1] + i\n  new[1] = p[0]\n  p = new\nreturn p[0] + 10 * p[1]",
    "for i in range(b):\n  r = p if i % 2 else q\n  a += r[0]\n  p[0] += a\nreturn a",
    "both = [p, q]\nfor i in range(b):\n  both[1][0] += both[0][1]\n  both = both[::-1]\nreturn both[0][0]",
    "rows = [p, q]\nrows[a % 2] = [5, 6]\nrows[0][0] = 9\nreturn rows[1][0] + 10 * rows[0][0]",
    "r = [p, q]\nr[a % 2], r[0] = list(r[0]), list(r[a % 2])\nr[0][b % 2] = 9\nreturn sum(r[0]) + 100 * sum(r[1])",
    "rows = [p, q]\nrow = rows[a % 2]\nif b: rows[0][0] = 9\nreturn row[0]",
    "rows = [p, q]\nr, s = rows[a % 2], rows[b % 2]\nr[0] = 9\ns[1] = 7\nreturn s[0] + 10 * r[1]",
    "row = (p, q)[a % 2]\nfor i in range(b):\n  a += row[0]\n  bump(q, 0)\nreturn a",
    "cells = [[p], [q]]\nr = cells[a % 2]\ns = [r[0], q][b % 2]\nq[1] = 9\ncells[0][0] = [5, 6]\nreturn s[1] + r[0][1]",
    "for i in range(b):\n  r, s = (p, q)[i % 2], (q, p)[i % 2]\n  s[0] = r[1] + i\n  s[1] = r[0]\nreturn p[0] + q[1]",
    "r = [p, q]\nfor i in range(b):\n  r[a % 2], r[i % 2] = r[i % 2], r[a % 2]\n  r[0][0] += r[1][1]\nreturn r[1][0]",
    "p[0], q[0] = 5, 6\nreturn either(p, q, a)[0] + 10 * either(q, p, b)[0]",
]


def kernel_of(body):
    before = BEFORE + textwrap.indent(body, "    ")
    return "out[0] = f(a, b)", "out: Array[i64], a: int, b: int", before


@pytest.mark.parametrize("body", REFUSED)
def test_a_write_that_would_be_missed_is_refused(lab, body):
    problem = lab.refusal(*kernel_of(body))
    assert "by another name" in problem.message and problem.location.text.rstrip().endswith("# !")
    assert "list(...)" in problem.fix and "cube.local" in problem.fix


def test_a_helper_is_blamed_with_its_call(lab):
    problem = lab.refusal(*kernel_of("bump(p if a else q, 0)\nreturn p[0]"))
    assert "items[at] += 1" in problem.location.text and "bump(p if" in problem.location.caller.text


@pytest.mark.parametrize("body", ACCEPTED)
def test_a_copy_that_cannot_show_gives_pythons_answer(lab, body):
    kernel = lab.kernel(*kernel_of(body))
    (ir,) = lab.trace(kernel).module.kernels
    for a, b in itertools.product((0, 1, 3, 4), repeat=2):
        out = np.zeros(1, np.int64)
        lab.run(ir, out=out, a=a, b=b)
        assert out[0] == kernel.__wrapped__.__globals__["f"](a, b), (a, b)
