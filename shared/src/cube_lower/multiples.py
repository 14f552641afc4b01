"""The power of two that an integer is sure to be a multiple of."""

from math import gcd

from cube_ir.ir import Constant, Kernel, Parameter, Value

MOST = 1 << 7  # it divides the modulus of every integer type, so wrapping changes nothing


def _of_stride(array: Parameter, axis: int) -> int:
    """This holds of an axis of one element too: if its stride breaks the promise, a launcher passes 0."""
    if not array.alignment or axis == array.rank - 1:
        return 1
    size = array.record.size if array.record else array.value.scalar.size
    return gcd(MOST, array.alignment // gcd(array.alignment, size))


class Multiples:
    def __init__(self, kernel: Kernel) -> None:
        self._known: dict[Value, int] = {}
        arrays = {parameter.value: parameter for parameter in kernel.parameters}
        for each in kernel.body.walk():
            multiples = [*map(self.of, each.operands)]
            if each.op == "for":
                self._known[each.regions[0].arguments[0]] = gcd(multiples[0], multiples[2])
            elif each.op == "stride":
                self._known[each.result] = _of_stride(arrays[each.operands[0]], each.attributes["axis"])
            elif len(each.results) == 1 and each.result.scalar.is_integer:
                self._known[each.result] = gcd(MOST, self._result(each.op, each.operands, multiples))

    def of(self, value: Value) -> int:
        if isinstance(value, Constant):
            return gcd(MOST, value.bits) if value.type.is_integer else 1
        return self._known.get(value, 1)

    @staticmethod
    def _result(op: str, operands: list[Value], multiples: list[int]) -> int:
        if op in ("add", "sub", "min", "max", "or", "xor", "neg", "cast"):
            return gcd(*multiples)
        if op == "shl" and isinstance(operands[1], Constant):
            return multiples[0] << min(operands[1].bits, MOST)
        if op in ("mul", "and"):
            return multiples[0] * multiples[1] if op == "mul" else max(multiples)
        return gcd(*multiples[1:]) if op == "select" else 1
