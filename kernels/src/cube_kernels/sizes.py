"""Arithmetic on sizes."""

from typing import Any

import cube

Shape = tuple[int, ...]


@cube.func
def ceil_div(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


def power_of_two(at_least: int, lowest: int, highest: int) -> int:
    return lowest if at_least <= lowest else highest if at_least >= highest else 1 << (at_least - 1).bit_length()
