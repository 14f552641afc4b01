"""What a plan knows of an array: all but its strides and its contents."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cube_kernels.arrays import Description, Library, Shape, element_of


class Operand(NamedTuple):
    library: Library
    dtype: Any
    shape: Shape
    device: Any
    view: Shape  # the shape in which a kernel takes it

    @property
    def element(self) -> Any:
        return element_of(self.dtype)

    @property
    def on_cpu(self) -> bool:
        return isinstance(self.device, str) and self.device == "cpu"

    def viewed(self, shape: Shape) -> "Operand":
        return self._replace(view=shape)

    def like(self, shape: Shape, element: Any = None) -> "Operand":
        """Another array of this library and device, and by default of this type."""
        return self._replace(shape=shape, view=shape, dtype=self.library.dtype(element) if element else self.dtype)

    def allocator(self) -> Callable[[], Any]:
        return self.library.allocator(self.shape, self.dtype, self.device)


def operand(described: Description, name: str, allowed: tuple[Any, ...] = (), beside: Operand | None = None) -> Operand:
    """Checks an argument: its element type is among those `allowed`, and its library is that of the one `beside` it."""
    library, dtype, shape, device = described
    if beside and library is not beside.library:
        raise TypeError(f"'{name}' is a {library.name} array, but the first argument is a {beside.library.name} array")
    if allowed and element_of(dtype) not in allowed:
        names = ", ".join(each.dtype_name for each in allowed)
        raise TypeError(f"'{name}' has the type {dtype}, but must be one of {names}")
    return Operand(library, dtype, tuple(shape), device, tuple(shape))


def operand_like(described: Description, name: str, first: Operand) -> Operand:
    """Checks an argument that must be of the first one's library and type."""
    checked = operand(described, name, beside=first)
    if checked.dtype != first.dtype:
        raise TypeError(f"'{name}' has the type {checked.dtype}, but the first argument has {first.dtype}")
    return checked
