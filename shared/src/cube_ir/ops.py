"""The op table. The builder, the verifier, the passes and the reference page all read it.

A type rule reads `operands -> results`. A word is a type's name or one of the variables in `CLASSES`,
which stands for one type throughout the rule. `M` is a buffer, `index` is i32 or i64, and `*` is any
number of scalars. A result that no operand determines is given to the builder as `type=`.

Memory ops count their index in elements of the type accessed, which need not be the buffer's own.
"""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import NamedTuple

from cube_ir.types import ARITHMETIC_FLOATS, F32, F64, Scalar

CLASSES: dict[str, tuple[str, Callable[[Scalar], bool]]] = {
    "T": ("any scalar", lambda type: True),
    "R": ("any scalar", lambda type: True),
    "N": ("an integer or a float with arithmetic", lambda type: type.is_integer or type in ARITHMETIC_FLOATS),
    "I": ("an integer", lambda type: type.is_integer),
    "B": ("an integer or bool", lambda type: not type.is_float),
    "F": ("a float with arithmetic", lambda type: type in ARITHMETIC_FLOATS),
    "C": ("bool or a number with arithmetic", lambda type: not type.is_float or type in ARITHMETIC_FLOATS),
    "W": ("a 32- or 64-bit number", lambda type: type in (F32, F64) or (type.is_integer and type.bits >= 32)),
    "A": ("a 32- or 64-bit integer or a float with arithmetic",
          lambda type: type in ARITHMETIC_FLOATS or (type.is_integer and type.bits >= 32)),
    "S": ("a signed integer", lambda type: type.is_signed),
}  # fmt: skip


class Scope(IntEnum):
    """Which units an op involves."""

    UNIT = 0
    PLANE = 1
    CUBE = 2
    DEVICE = 3


class Effects(NamedTuple):
    reads: tuple[str, ...] = ()  # address spaces, or "operand" for the buffer that is the first operand
    writes: tuple[str, ...] = ()
    sync: tuple[Scope, Scope] = (Scope.UNIT, Scope.UNIT)  # the units that must, and may, run it together
    visible: bool = False  # it matters though nothing uses its results or reads its writes
    speculate: bool = False  # it may run in units that would not have run it


class AttributeRule(NamedTuple):
    type: type  # bool, int, str or tuple
    choices: tuple[object, ...] = ()
    required: bool = True


class Op(NamedTuple):
    name: str
    operands: tuple[str, ...]
    results: tuple[str, ...]
    effects: Effects  # of the op itself, without its regions
    meaning: str
    attributes: Mapping[str, AttributeRule]
    regions: int
    exact: bool  # every device gives the same bits, so it may be folded
    private: bool  # it exists only inside one tool, and the verifier refuses it


OPS: dict[str, Op] = {}

PURE = Effects(speculate=True)
PINNED = Effects()  # no effect, but valid only where it stands
VISIBLE = Effects(visible=True)
_SHARED_BY_UNITS = ("global", "shared")
_PLANE = Effects(sync=(Scope.PLANE, Scope.PLANE))
_ATOMIC = Effects(("operand",), ("operand",), (Scope.UNIT, Scope.DEVICE), visible=True)


def _ordering(least: Scope, most: Scope) -> Effects:
    return Effects(_SHARED_BY_UNITS, _SHARED_BY_UNITS, (least, most), visible=True)


def define(name: str, rule: str, effects: Effects, meaning: str, /, *, regions: int = 0,
           exact: bool = True, private: bool = False, **attributes: AttributeRule) -> None:  # fmt: skip
    operands, results = (tuple(side.split()) for side in rule.split("->"))
    OPS[name] = Op(name, operands, results, effects, meaning, attributes, regions, exact, private)


def _one_of(*choices: object) -> AttributeRule:
    return AttributeRule(type(choices[0]), choices)


_INT, _TEXT, _AXIS = AttributeRule(int), AttributeRule(str), _one_of(0, 1, 2)
_FLAG, _OPTIONAL_INT = AttributeRule(bool, required=False), AttributeRule(int, required=False)
_CACHE = AttributeRule(str, ("streaming", "l2"), required=False)  # a hint, which any stage may drop

UNARY_MATHS = ("rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin",
               "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf")  # fmt: skip
BINARY_MATHS = ("pow", "atan2", "hypot", "rhypot")
LOOPS = ("for", "loop")
BLOCK = 16  # a matrix fragment consists of square blocks of this side
FRAGMENT_OPS = ("matrix_position", "matrix_load", "matrix_store", "matrix_multiply", "matrix_reduce_rows")

# fmt: off
define("add", "N N -> N", PURE, "The sum; integers wrap.")
define("sub", "N N -> N", PURE, "The difference; integers wrap.")
define("mul", "N N -> N", PURE, "The product; integers wrap. A back end may fuse it into a sum.")
define("div", "F F -> F", PURE, "The correctly rounded quotient.")
define("floor_div", "N N -> N", PURE, "Python's `//`; an integer zero divisor gives 0, and MIN // -1 wraps.")
define("floor_mod", "N N -> N", PURE, "Python's `%`; an integer zero divisor gives 0.")
define("trunc_div", "I I -> I", PINNED, "C's `/`; the divisor is not 0 and the quotient fits.")
define("trunc_mod", "I I -> I", PINNED, "C's `%`; the divisor is not 0 and the quotient fits.")
define("neg", "N -> N", PURE, "The negation; integers wrap.")
define("abs", "N -> N", PURE, "The magnitude; integers wrap.")
define("min", "N N -> N", PURE, "The smaller; a NaN is skipped, and either zero may stand for the other.")
define("max", "N N -> N", PURE, "The larger; a NaN is skipped, and either zero may stand for the other.")
define("and", "B B -> B", PURE, "Bitwise and.")
define("or", "B B -> B", PURE, "Bitwise or.")
define("xor", "B B -> B", PURE, "Bitwise exclusive or.")
define("not", "B -> B", PURE, "Every bit flipped.")
define("shl", "I I -> I", PURE, "Left shift; a count that is negative or at least the width gives 0.")
define("shr", "I I -> I", PURE, "Right shift; such a count gives 0, or -1 for a negative value.")
define("eq", "C C -> bool", PURE, "Equal; false for NaN.")
define("ne", "C C -> bool", PURE, "Not equal; true for NaN.")
define("lt", "N N -> bool", PURE, "Less than; false for NaN.")
define("le", "N N -> bool", PURE, "At most; false for NaN.")
define("select", "bool T T -> T", PURE, "The second operand if the first is true, else the third.")
define("cast", "T -> R", PURE, "Conversion: to bool tests for nonzero; between integers wraps; float to integer "
       "truncates and saturates, NaN giving 0; to a float rounds once, to even, and 8-bit floats saturate.")
define("bitcast", "T -> R", PURE, "The same bits as another type of the same size; neither is bool.")
define("mul_hi", "I I -> I", PURE, "The upper half of the double-width product.")
define("saturating_add", "I I -> I", PURE, "The sum, clamped to the type.")
define("saturating_sub", "I I -> I", PURE, "The difference, clamped to the type.")
define("count_ones", "I -> I", PURE, "The number of set bits.")
define("reverse_bits", "I -> I", PURE, "The bits in reverse order.")
define("leading_zeros", "I -> I", PURE, "The clear bits above the highest set bit; the width for 0.")
define("trailing_zeros", "I -> I", PURE, "The clear bits below the lowest set bit; the width for 0.")
define("dp4a", "I I I -> I", PURE, "The third operand plus the dot product of the bytes of the first two; "
       "32-bit only, the bytes signed as the type is.")
define("sqrt", "F -> F", PURE, "The correctly rounded square root.")
define("floor", "F -> F", PURE, "Rounded down.")
define("ceil", "F -> F", PURE, "Rounded up.")
define("trunc", "F -> F", PURE, "Rounded towards zero.")
define("round", "F -> F", PURE, "Rounded to nearest, ties to even.")
define("copysign", "F F -> F", PURE, "The first operand with the sign of the second.")
define("isnan", "F -> bool", PURE, "Whether it is NaN, under fast maths too.")
define("isinf", "F -> bool", PURE, "Whether it is infinite, under fast maths too.")
define("fma", "F F F -> F", PURE, "a * b + c, rounded once.")
define("mul_add", "F F F -> F", PURE, "a * b + c, rounded once or twice, whichever is faster.", exact=False)
for _name in UNARY_MATHS + BINARY_MATHS:
    define(_name, "F F -> F" if _name in BINARY_MATHS else "F -> F", PURE,
           f"`{_name}`, within the library's error bound unless `fast`.", exact=False, fast=_FLAG)

define("unit_pos", "-> i64", PURE, "The unit's position in its cube along `axis`.", axis=_AXIS)
define("cube_pos", "-> i64", PURE, "The cube's position in the grid along `axis`.", axis=_AXIS)
define("cube_count", "-> i64", PURE, "The number of cubes along `axis`.", axis=_AXIS)
define("shape", "M -> i64", PURE, "An array parameter's extent along `axis`.", axis=_INT)
define("stride", "M -> i64", PURE, "An array parameter's signed stride along `axis`, in elements.", axis=_INT)

define("shared", "-> M", PINNED, "`count` elements for each cube, at byte `offset` of the shared block once "
       "packed. It stands at the kernel's top level.", count=_INT, align=_OPTIONAL_INT, offset=_OPTIONAL_INT)
define("local", "-> M", PINNED, "`count` elements for each unit. It stands at the kernel's top level.",
       count=_INT, align=_OPTIONAL_INT)
define("load", "M index -> T", Effects(reads=("operand",)), "Reads an element, unchecked.", cache=_CACHE)
define("store", "M index T ->", Effects(writes=("operand",)), "Writes an element, unchecked.", cache=_CACHE)
define("atomic", "M index A -> A", _ATOMIC, "Updates an element, relaxed, and gives its old value.",
       kind=_one_of("add", "min", "max", "and", "or", "xor", "exchange"))
define("atomic_cas", "M index W W -> W", _ATOMIC,
       "Stores the last operand if the element has the bits of the third; gives the old value.")
define("atomic_load", "M index -> W", _ATOMIC._replace(writes=()), "Reads an element, relaxed.")
define("atomic_store", "M index W ->", _ATOMIC._replace(reads=()), "Writes an element, relaxed.")

define("check_index", "S S ->", VISIBLE, "Faults unless 0 <= first < second; the second is never negative.",
       array=_TEXT, axis=_INT)
define("check", "bool ->", VISIBLE, "Faults unless the operand is true.",
       kind=_one_of("zero_divisor", "assertion", "value", "barrier"), message=_TEXT)
define("print", "* ->", VISIBLE, "Writes `pieces`, with an operand between each two.",
       pieces=AttributeRule(tuple))

define("sync_cube", "->", _ordering(Scope.CUBE, Scope.CUBE),
       "Waits for the cube's units that have not retired, and faults if only some of them come.")
define("sync_plane", "->", _ordering(Scope.PLANE, Scope.PLANE), "Orders memory among the plane's active units.")
define("fence", "->", _ordering(Scope.UNIT, Scope.DEVICE), "An acquire-release fence over the device.")
define("retire", "->", VISIBLE, "Marks a `return`: no later barrier waits for this unit. It is not a jump. "
       "Of an `if`'s branches, one without a barrier counts as running first.")
define("cube_any", "bool -> bool", _ordering(Scope.CUBE, Scope.CUBE),
       "A barrier that every unit reaches, retired or not; whether the operand is true in any.")
define("plane_reduce", "N -> N", _PLANE, "Combines the active units' values: lanes half a plane apart first, "
       "then a quarter, and so on. Inactive lanes hold the identity.", kind=_one_of("add", "mul", "min", "max"))
define("plane_scan", "N -> N", _PLANE, "Combines each lane with the one 1, then 2, 4... below it; inactive lanes "
       "hold the identity. An exclusive scan is the inclusive one of the lane below, and 0 or 1 in lane 0.",
       kind=_one_of("add", "mul"), inclusive=AttributeRule(bool))
define("plane_ballot", "bool -> u64", _PLANE, "A bit for each active lane whose operand is true.")
define("plane_shuffle", "T i32 -> T", _PLANE, "The value in another lane, or the unit's own if that lane is "
       "inactive or outside the plane.", mode=_one_of("index", "xor", "up", "down"))

_USE = _one_of("a", "b", "accumulator")
define("matrix_position", "i64 -> i64", PURE, "The row (`axis` 0) or column, in a 16 by 16 block of a fragment, of an "
       "`element` of the lane that the operand names.", exact=False, use=_USE, axis=_one_of(0, 1), element=_INT)
define("matrix_load", "M i64 i64 i64 i64 i64 -> *", _PLANE._replace(reads=("operand",)), "The unit's share of a "
       "fragment, unchecked. A whole plane agrees on the operands: first element, row stride, column stride, and how "
       "many rows and columns exist. The others are 0.", use=_USE, rows=_INT, cols=_INT)
define("matrix_store", "M i64 i64 i64 i64 i64 * ->", _PLANE._replace(writes=("operand",)), "The reverse of "
       "`matrix_load`. Both order memory among the plane's units.", use=_USE, rows=_INT, cols=_INT)
define("matrix_multiply", "* -> *", _PLANE, "From the shares of A, B and C, that of A times B plus C, summed in any "
       "order in f32, f64 or i32. A whole plane runs it.", exact=False, m=_INT, n=_INT, k=_INT)
define("matrix_reduce_rows", "* -> *", _PLANE, "Gives every element of an accumulator block the combination of its "
       "row, in any order; for `any`, one of the unit's own elements of it.", exact=False,
       kind=_one_of("add", "min", "max", "any"))

define("if", "bool -> *", PINNED, "Runs the first region if the operand is true, else the second, and gives "
       "what that yields.", regions=2)
define("for", "S S S * -> *", PINNED, "Runs its region for each counter in Python's range(start, stop, step); "
       "step is not 0. The region takes the counter and the carried values, which start as the other "
       "operands, and yields the next ones. The results are the last.", regions=1)
define("loop", "* -> *", PINNED, "Like `for` without a counter: only `break_if` ends it.", regions=1)
define("break_if", "bool * ->", VISIBLE, "If the first operand is true, ends the loop with the others as its "
       "results. It stands directly in the loop's region.")

define("occupancy", "->", VISIBLE, "Asks a GPU's compiler to leave registers for `cubes` cubes on one multiprocessor.",
       cubes=_INT)
define("has_ptx", "-> bool", PINNED, "Whether the target is CUDA, of at least this compute `capability`.",
       capability=_INT)
define("asm", "* -> *", _ordering(Scope.UNIT, Scope.DEVICE), "PTX `text`, in which %0, %1... are the results and then "
       "the operands. Only CUDA can run it, so it stands under `has_ptx`.", text=_TEXT)
define("pure_asm", "* -> *", PINNED, "An `asm` whose results depend on its operands alone.", text=_TEXT)

# The ops of NVIDIA's chips; `nvidia.rules` has their finer rules. An index counts its buffer's own elements.
_PORTABLE = frozenset(OPS)
_SWIZZLE = _one_of(0, 32, 64, 128)
_ASYNC = _ordering(Scope.UNIT, Scope.DEVICE)
_SHARED_AND_LOCAL = Effects(("shared", "local"), ("local",), (Scope.PLANE, Scope.CUBE), visible=True)
define("mma", "* -> *", _PLANE, "D = A·B + C in one plane, 16 x 8 x `k`. The operands are a lane's 32-bit registers "
       "of A, B and C and, if there is a `scale` type, one each of `factor` block scales for A and B.", exact=False,
       k=_INT, a=_TEXT, b=_TEXT, c=_TEXT, scale=_TEXT._replace(required=False), factor=_OPTIONAL_INT)
define("ldmatrix", "M index -> *", _PLANE._replace(reads=("operand",)), "Reads matrices into u32 registers. Each of "
       "the first 8 lanes for each register gives the place of one 16-byte row.", transpose=_FLAG,
       form=AttributeRule(str, ("m8n8", "m16n16", "m8n16_b4", "m8n16_b6"), required=False))
define("stmatrix", "M index * ->", _PLANE._replace(writes=("operand",)), "The reverse of `ldmatrix`.",
       transpose=_FLAG, form=AttributeRule(str, ("m8n8", "m16n8"), required=False))
define("wgmma_descriptor", "M index -> u64", PINNED, "Packs a shared address, two byte offsets and a swizzle.",
       leading=_INT, stride=_INT, swizzle=_SWIZZLE)
define("wgmma", "M bool u64 * ->", _SHARED_AND_LOCAL, "Starts D += A·B in a warpgroup, 64 x `n` x 32 bytes; D = A·B if "
       "the bool is false. D is `n` / 2 elements of a local array, from `first`. Then come B's descriptor, and A's "
       "descriptor or four registers.", exact=False, first=_INT, n=_INT, a=_TEXT, b=_TEXT,
       a_major=_one_of("k", "mn"), b_major=_one_of("k", "mn"))
define("wgmma_fence", "->", _SHARED_AND_LOCAL, "Orders earlier accesses to accumulators before later `wgmma`s.")
define("wgmma_fence_operand", "M ->", Effects(("operand",), ("operand",), visible=True),
       "No access to these elements of a local array moves across it.", first=_INT, count=_INT)
define("wgmma_commit_group", "->", _SHARED_AND_LOCAL, "Closes a group of the `wgmma`s since the last one.")
define("wgmma_wait_group", "->", _SHARED_AND_LOCAL, "Waits for all but the latest `pending` groups.", pending=_INT)
define("cp_async", "M index M index i32 ->", _ASYNC._replace(reads=("operand",), writes=("shared",)),
       "Starts to copy `bytes` from global to shared memory. Only as many as the last operand are read; the rest are "
       "zero.", bytes=_one_of(4, 8, 16))
define("cp_async_commit_group", "->", _ASYNC, "Closes a group of the unit's `cp_async`s.")
define("cp_async_wait_group", "->", _ASYNC, "Waits for all but the unit's latest `pending` groups.", pending=_INT)
define("mbarrier_init", "M index i32 ->", _ASYNC, "Makes a shared u64 a barrier whose phases take that many arrivals.")
define("mbarrier_arrive", "M index i32 ->", _ASYNC, "Expects that many more bytes in this phase, then arrives.")
define("mbarrier_arrive_at", "M index i32 ->", _ASYNC, "Arrives at the barrier's copy in that cube of the cluster.")
define("mbarrier_expect", "M index i32 ->", _ASYNC, "Expects that many more bytes in this phase.")
define("mbarrier_track_cp_async", "M index ->", _ASYNC, "Arrives once the unit's earlier `cp_async`s are done.")
define("mbarrier_wait", "M index i32 ->", _ASYNC, "Waits while the current phase has that parity.")
define("tma_load", "M M index M index i32 * ->", _ASYNC._replace(reads=("operand",), writes=("shared",)),
       "Starts to copy a `box` of an array to a shared tile, and counts its bytes at an mbarrier. A mask that is not 0 "
       "names the cubes of the cluster that get it. Then come the box's i32 coordinates; outside the array it is zero.",
       box=AttributeRule(tuple), swizzle=_SWIZZLE)
define("tma_store", "M M index * ->", _ASYNC._replace(reads=("shared",), writes=("operand",)),
       "Starts to copy a shared tile to a `box` of an array, leaving out what is outside it.",
       box=AttributeRule(tuple), swizzle=_SWIZZLE)
define("tma_commit_group", "->", _ASYNC, "Closes a group of the unit's `tma_store`s.")
define("tma_wait_group", "->", _ASYNC, "Waits for all but the unit's latest `pending` groups; with `read`, only "
       "until they have read their tiles.", read=_FLAG, pending=_INT)
define("sync_async_proxy_shared", "->", _ASYNC, "Orders ordinary writes to shared memory before later TMA and `wgmma`.")
define("sync_warpgroup", "->", _ordering(Scope.PLANE, Scope.CUBE), "A barrier among the 128 units of a warpgroup.")
define("sync_cluster", "->", _ordering(Scope.PLANE, Scope.DEVICE), "A barrier among all the units of the cluster.")
define("set_registers", "->", _ordering(Scope.PLANE, Scope.CUBE), "Gives each unit of the warpgroup `count` "
       "registers, which are `more` or fewer than it has.", count=_INT, more=AttributeRule(bool))
NVIDIA_OPS = frozenset(OPS) - _PORTABLE
# fmt: on
