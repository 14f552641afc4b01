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

    def __init__(self, python_path: Callable[..., None]) -> None:
        self._state: list[Any] = [(), python_path]  # the dispatcher reads it
        self._forward: Any = partial(python_path)
        self.call: Callable[..., None] = self._forward

    def add(self, plan: Plan) -> None:
        from cube_run.warm.native import dispatcher

        with host.COMPILING:
            if not self._state[0] and (native := dispatcher()):
                self.call = native.function(self._state)
                # A `launch = k[1, 256]` that was kept from before becomes warm too.
                self._forward.__setstate__((self.call, (), {}, None))
            self._state[0] = (plan, *self._state[0])[:_MOST_PLANS]
