"""The warm launch: a call like an earlier one reaches the kernel without running any Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cube_run import host

#: Packed steps for the dispatcher, then everything whose address is among them.
Plan = tuple[bytes, list[Any]]

_MOST_PLANS = 64


class Route:
    """`call(grid, *args, **kwargs)` is the Python path until there is a plan, and the dispatcher from then on."""

    def __init__(self, python_path: Callable[..., Any], front: partial[Any] | None = None) -> None:
        """`front` is made to lead wherever `call` does, until a newer route takes it over."""
        self._state: list[Any] = [(), python_path, bytearray(8)]  # the dispatcher reads it
        self._front: Any = front or partial(python_path)
        self._lead_to(python_path)
        self.call: Callable[..., Any] = self._front

    def add(self, plan: Plan) -> None:
        from cube_run.warm.native import dispatcher

        with host.COMPILING:
            if not self._state[0] and (native := dispatcher()):
                self.call = native.function(self._state)
                if self._front.func is self._state[1]:
                    self._lead_to(self.call)  # a `launch = k[1, 256]` that was kept from before becomes warm too
            self._state[0] = (plan, *self._state[0])[:_MOST_PLANS]

    def _lead_to(self, function: Callable[..., Any]) -> None:
        self._front.__setstate__((function, (), {}, vars(self._front)))
