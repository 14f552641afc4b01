from dataclasses import InitVar, dataclass

import numpy as np

from cube_ir.signature import fingerprint


@dataclass(frozen=True)
class Options:
    scale: object
    seed: InitVar[int]


def different_values():
    numbers = [1, 1.0, True, 0.0, -0.0, float("nan"), np.float32(1), np.int32(1)]
    return [*numbers, *((number,) for number in numbers), *(Options(number, seed=0) for number in numbers)]


def test_values_differ_by_type_and_bits_at_any_depth():
    keys = [*map(fingerprint, different_values())]
    assert len(set(keys)) == len(keys)
    assert keys == [*map(fingerprint, different_values())]
