"""Runs a case as plain Python on NumPy scalars, one unit at a time, with no part of the toolchain.

A stand-in `cube` supplies the language's listed departures: narrow integers compute as i32, a run-time int is an
i64, floats saturate on their way to integers, a negative index is out of bounds, and vectors and the records of an
array are values. A barrier becomes a `yield`.
"""

import ast
import builtins
import collections
import dataclasses
import enum
import math
import operator
import re
import string
import traceback
import typing
from types import SimpleNamespace
from typing import Any

import numpy as np
from integration_tests.fuzz.case import DTYPES, SPARE, Case, positions

#: By cube and unit, the line at which that unit faults.
Faults = dict[tuple[int, int], int]

_PLACE = re.compile(r"held\w+(\.([a-e]|real|imag)|\[[^:\]]+\])+")
_ATOMICS = {name: getattr(operator, f"__{name}__") for name in ("add", "sub", "and", "or", "xor")}
_ATOMICS |= {"min": min, "max": max, "exchange": lambda old, new: new}


class _Cast:
    def __init__(self, name: str) -> None:
        self.dtype = DTYPES[name]

    def __call__(self, value: Any, *imaginary: Any) -> Any:
        dtype = self.dtype
        if imaginary:
            return dtype.type(complex(value, *imaginary))
        if dtype.kind not in "iu":
            return dtype.type(np.int64(value) if type(value) is int else value)
        limits = np.iinfo(dtype)
        if isinstance(value, float | np.floating):
            value = 0 if math.isnan(value) else min(max(float(value), limits.min), limits.max)
        wrapped = (int(value) - limits.min) % 2**limits.bits + limits.min
        return np.int32(wrapped) if dtype.itemsize < 4 else dtype.type(wrapped)


_CASTS = {name: _Cast(name) for name in DTYPES}
_CAST_OF = {cast.dtype: cast for cast in _CASTS.values()}


class _Array:
    def __init__(self, data: np.ndarray, masked: bool) -> None:
        self._data, self._masked, self._cast = data, masked, _CAST_OF[data.dtype]
        self.shape = tuple(map(np.int64, data.shape))

    def _inside(self, index: tuple[Any, ...]) -> bool:
        inside = all(0 <= at < extent for at, extent in zip(index, self.shape, strict=False))
        if not (inside or self._masked):
            raise IndexError(index)
        return inside

    def __getitem__(self, index: Any) -> Any:
        index = index if isinstance(index, tuple) else (index,)
        if isinstance(index[0], slice):
            return _Array(self._data[index], self._masked)
        if len(index) < len(self.shape):
            return _Array(self._data[index] if self._inside(index) else self._data[0, :0], self._masked)
        return self._cast(self._data[index] if self._inside(index) else 0)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._inside(index if isinstance(index, tuple) else (index,)):
            self._data[index] = self._cast(value)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self._data)))

    def reshape(self, *shape: int) -> "_Array":
        return _Array(self._data.reshape(shape), self._masked)

    @property
    def T(self) -> "_Array":
        return _Array(self._data.T, self._masked)


class _Records:
    """An array of named tuples of integers, kept as an array for each field."""

    def __init__(self, cls: Any, count: int) -> None:
        self._cls, self._fields = cls, [_Array(np.zeros(count, np.int64), False) for _ in cls._fields]
        vars(self).update(zip(cls._fields, self._fields, strict=True))

    def __getitem__(self, index: Any) -> Any:
        return self._cls(*(field[index] for field in self._fields))

    def __setitem__(self, index: Any, record: Any) -> None:
        for field, value in zip(self._fields, record, strict=True):
            field[index] = value


class _Vector(np.ndarray):
    __iadd__ = np.ndarray.__add__

    def __class_getitem__(cls, arguments: Any) -> Any:
        return lambda *lanes: np.array([*map(arguments[0], lanes)]).view(cls)


class _Place:
    """Part of an array of records, vectors or complex numbers. Its `value` is a copy."""

    def __init__(self, data: np.ndarray) -> None:
        self._data = data

    def __getitem__(self, index: Any) -> "_Place":
        return _Place(self._data[*np.index_exp[index], ...])

    def __getattr__(self, name: str) -> "_Place":
        return _Place(self._data[name] if self._data.dtype.names else getattr(self._data, name))

    @property
    def value(self) -> Any:
        data = self._data
        if fields := [field for field in data.dtype.names or () if field != SPARE]:
            return collections.namedtuple("Record", fields)(*(getattr(self, field).value for field in fields))
        return _Vector[_CAST_OF[data.dtype], len(data)](*data) if data.ndim else _CAST_OF[data.dtype](data[()])

    @value.setter
    def value(self, value: Any) -> None:
        if self._data.dtype.names:
            for field, part in value._asdict().items():
                getattr(self, field).value = part
        else:
            self._data[...] = np.asarray(value).astype(self._data.dtype)


class _Cube(SimpleNamespace):
    """The stand-in module, as the unit that is now running sees it."""

    def __init__(self) -> None:
        super().__init__(func=lambda function: function, unroll=list, select=lambda test, a, b: a if test else b)
        vars(self).update({name: getattr(np, name) for name in "sqrt floor ceil trunc fmin isnan isinf".split()})
        vars(self).update({f"atomic_{kind}": self._atomic(rule) for kind, rule in _ATOMICS.items()})
        self.atomic_cas = self._atomic(lambda old, expected, new: new if old == expected else old)
        self.c64, self.c128, self.Vector = _CASTS["c64"], _CASTS["c128"], _Vector
        self.masked = False
        self.allocated: dict[int, _Array] = {}

    def kernel(self, bounds: str = "checked") -> Any:
        self.masked = bounds == "masked"
        return lambda function: function

    def local(self, type: Any, count: Any) -> Any:
        if hasattr(type, "_fields"):
            return _Records(type, count)
        return _Array(np.zeros(count, getattr(type, "dtype", bool)), self.masked)

    def shared(self, type: Any, count: int, line: int) -> _Array:
        return self.allocated.setdefault(line, self.local(type, count))

    @staticmethod
    def _atomic(rule: Any) -> Any:
        def update(array: _Array, index: Any, *operands: Any) -> Any:
            old = array[index]
            array[index] = rule(old, *operands)
            return old

        return update

    def unshared(self, holder: Any, key: Any) -> _Vector:
        """The vector `holder[key]`, as a copy that nothing else refers to."""
        holder[key] = vector = holder[key].copy()
        return vector

    def divide(self, name: str, a: Any, b: Any) -> Any:
        if isinstance(b, int | np.integer) and b == 0 and not self.masked:
            raise ZeroDivisionError
        return getattr(operator, name)(a, b)


class _Translator(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        """`held[i].x` becomes `held[i].x.value`, for those arrays are a `_Place`."""
        if isinstance(node, ast.Subscript | ast.Attribute) and _PLACE.fullmatch(text := ast.unparse(node)):
            return ast.Attribute(ast.parse(text, mode="eval").body, "value", node.ctx)
        return super().visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        called = getattr(node.func, "attr", "")
        if called == "shared":
            node.args.append(ast.Constant(node.lineno))
        return ast.Yield() if called == "sync_cube" else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """`table[k].x = ...` becomes `table.x[k] = ...`."""
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store) and isinstance(element := node.value, ast.Subscript):
            return ast.Subscript(ast.Attribute(element.value, node.attr, ast.Load()), element.slice, ast.Store())
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """A lane is assigned in a fresh copy of its vector, which is known by its variable's name."""
        self.generic_visit(node)
        match node:
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) if name.rstrip(string.digits) == "vector":
                node.value = ast.parse(f"({name} := {name}.copy())", mode="eval").body
            case ast.Subscript(ast.Subscript(ast.Name(name), key), ctx=ast.Store()) if name.startswith("vectors"):
                node.value = ast.parse(f"cube.unshared({name}, {ast.unparse(key)})", mode="eval").body
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if name := {ast.FloorDiv: "floordiv", ast.Mod: "mod"}.get(type(node.op)):
            function = ast.Attribute(ast.Name("cube", ast.Load()), "divide", ast.Load())
            return ast.Call(function, [ast.Constant(name), node.left, node.right], [])
        return node


def run_plain(case: Case, values: dict[str, Any]) -> Faults:
    cube, tree = _Cube(), ast.parse(case.source)
    tree.body = [_Translator().visit(node) for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    tree.body[-1].body.append(ast.Expr(ast.Yield()))
    names = _CASTS | {"cube": cube, "int": _CASTS["i64"], "len": lambda array: array.shape[0]}
    names |= {"dataclasses": dataclasses, "enum": enum, "typing": typing}
    names |= {"range": lambda *limits: map(np.int64, builtins.range(*limits))}
    names |= {"enumerate": lambda array: zip(map(np.int64, builtins.range(array.shape[0])), array, strict=True)}
    exec(compile(ast.fix_missing_locations(tree), case.file, "exec"), names)
    arguments = {
        name: _Array(value, cube.masked) if isinstance(value, np.ndarray) else np.asarray(value)[()]
        for name, value in values.items()
        if not name.startswith("held")
    }
    arguments |= {name: _Place(value) for name, value in values.items() if name.startswith("held")}
    faults: Faults = {}
    for number in range(math.prod(case.cubes)):
        cube.allocated = {}
        running = {unit: names["fuzzed"](**arguments) for unit in range(math.prod(case.units))}
        places = [positions(case.cubes, case.units, number, unit) for unit in running]
        while running:
            for unit, generator in [*running.items()]:
                vars(cube).update(places[unit])
                try:
                    with np.errstate(all="ignore"):
                        next(generator)
                except StopIteration:
                    del running[unit]
                except (IndexError, ZeroDivisionError, AssertionError) as error:
                    frames = traceback.walk_tb(error.__traceback__)
                    faults[number, unit] = [line for at, line in frames if at.f_code.co_filename == case.file][-1]
    return faults
