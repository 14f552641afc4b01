"""Settles, for one target, the ops that not every target has.

%c = has_ptx {capability=75}
%y = if %c { ... asm ... } else { ... tanh ... }        ... tanh ...
"""

from collections.abc import Sequence

from cube_ir.diagnostics import CompileError, Diagnostic
from cube_ir.ir import FALSE, TRUE, Instruction, Kernel, Value
from cube_ir.ops import NVIDIA_OPS
from cube_lower.simplify import Simplifier

PTX_OPS = NVIDIA_OPS | {"asm", "pure_asm"}
_SETTLED = PTX_OPS | {"has_ptx", "occupancy"}
_PORTABLE_WAYS = "run it on `sim` or `cuda`, or use the portable fragments of cube.matrix"
_LANDMARKS = ("sm_75", "sm_80", "sm_89", "sm_90", "sm_90a", "sm_100a", "sm_120a")


def settle_for_cuda(kernel: Kernel, architecture: str) -> Kernel:
    """Refuses what the chip lacks. Without an architecture it takes the oldest that has all the kernel's ops."""
    return _Settler("CUDA", architecture or _oldest_for(kernel)).run(kernel)


def settle_without_cuda(kernel: Kernel, title: str) -> Kernel:
    """Refuses what only CUDA has."""
    return _Settler(title, "").run(kernel)


def occupancy(kernel: Kernel) -> int:
    """How many cubes should fit one multiprocessor; 0 if the kernel does not say. Settling drops this."""
    bounds = (each for each in kernel.body.walk() if each.op in ("occupancy", "set_registers"))
    return max((each.attributes.get("cubes", 1) for each in bounds), default=0)


def _oldest_for(kernel: Kernel) -> str:
    if not (used := [each for each in kernel.body.walk() if each.op in NVIDIA_OPS]):
        return _LANDMARKS[0]
    from cube_ir.nvidia.forms import feature_of, has

    features = {*map(feature_of, used)}
    return max(_LANDMARKS, key=lambda architecture: sum(has(feature, architecture) for feature in features))


class _Settler(Simplifier):
    def __init__(self, title: str, architecture: str) -> None:
        super().__init__()
        self._title, self._architecture = title, architecture
        self._problems: dict[str, Diagnostic] = {}  # the first of each message

    def run(self, kernel: Kernel) -> Kernel:
        settled = super().run(kernel) if any(each.op in _SETTLED for each in kernel.body.walk()) else kernel
        if self._problems:
            raise CompileError(*self._problems.values())
        return settled

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        op, architecture = instruction.op, self._architecture
        if op == "has_ptx":
            least = instruction.attributes["capability"]
            return [TRUE if architecture and int(architecture.removeprefix("sm_").rstrip("af")) >= least else FALSE]
        if op == "occupancy":
            return ()
        if op in PTX_OPS and not architecture:
            message = f"{self._title} has no {op!r}: only CUDA does"
            fix = _PORTABLE_WAYS if op in NVIDIA_OPS and not self._problems else ""
            self._problems.setdefault(message, Diagnostic(message, instruction.location, fix=fix))
        elif op in NVIDIA_OPS:
            from cube_ir.nvidia.rules import architecture_problem

            if problem := architecture_problem(instruction, architecture):
                self._problems.setdefault(problem, Diagnostic(problem, instruction.location))
        return super().visit(instruction, operands)
