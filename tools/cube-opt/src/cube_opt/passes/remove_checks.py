"""Removes the checks that range analysis proves.

for 0, %n, 1 (%k) {                for 0, %n, 1 (%k) {
  check_index %k, %n                 %v = load %x, %k
  %v = load %x, %k                 }
}
"""

from cube_ir.ir import Kernel
from cube_ir.rewrite import without
from cube_lower.ranges import ranges


def remove_checks(kernel: Kernel) -> Kernel:
    return without(kernel, ranges(kernel).proven)
