"""What differs between the three languages, as data."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Dialect:
    """One language.

    `calls` spells the ops that the language has itself. A key is the op, its kind or mode, one optional
    qualifier ("fast", "strict" or an address space) and a type: "exp fast f32", "atomic add i32", "cast f16 f32".
    In a spelling, `{0}` is an operand, or the address of the element, and `{space}` that address's qualifier.

    `definitions` are written out only where their name appears. `FUNCTION` in one stands for `function`.
    """

    name: str
    title: str
    preamble: str
    types: Mapping[str, str]  # a float that is not here is kept as its bits
    includes: Mapping[str, str]  # by the type that needs one
    calls: Mapping[str, str]
    definitions: Mapping[str, str]
    function: str  # what a helper's declaration starts with
    strict: str  # the pragma that keeps a helper's products and sums apart
    spaces: Mapping[str, str]  # the qualifier of a pointer
    kernel: str  # the declaration up to the name, given {units} and {cluster}
    info: str  # the info block as a parameter, given {type} and {name}
    binding: str = ""  # what follows a parameter, given its {position}
    return_leaves_barriers: bool = False  # a barrier does not wait for a unit that has returned
    shuffles_in_step: bool = False  # but for a shuffle by index, all the lanes must give the same operand
