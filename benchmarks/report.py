"""The table: best times in milliseconds, then ratios and their geometric means."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .contenders import NATIVE, OPENCL, Result

Row = Mapping[str, Result]  # by contender


@dataclass(frozen=True)
class Ratio:
    """How many times faster `subject` is than the fastest of `rivals`."""

    title: str
    subject: str
    rivals: tuple[str, ...]

    def of(self, row: Row) -> float | None:
        times = [row[name]["best"] for name in self.rivals if "best" in row.get(name, {})]
        if not times or "best" not in row.get(self.subject, {}):
            return None
        return min(times) / row[self.subject]["best"]


RATIOS = (
    Ratio("vs OpenCL", "cube", OPENCL),
    Ratio("vs native", "cube", NATIVE),
    Ratio("check cost", "unchecked", ("cube",)),
    Ratio("2 vs 1", "two-threads", ("one-thread",)),
)


class Table:
    """Gives one line at a time, so that a long run shows its progress."""

    def __init__(self, contenders: Sequence[str], ratios: Sequence[Ratio] = RATIOS, width: int = 17) -> None:
        self.contenders, self.width = contenders, width
        self.ratios = [r for r in ratios if r.subject in contenders and set(r.rivals) & set(contenders)]

    def heading(self, suite: str) -> str:
        return self._line(f"{suite} (ms)", [*self.contenders, *(ratio.title for ratio in self.ratios)])

    def row(self, workload: str, row: Row) -> str:
        times = [_milliseconds(row.get(name)) for name in self.contenders]
        return self._line(workload, [*times, *self.factors(row)])

    def factors(self, row: Row) -> list[str]:
        return [_factor(ratio.of(row)) for ratio in self.ratios]

    def means(self, rows: Sequence[Row]) -> list[str]:
        return [_factor(statistics.geometric_mean(column) if column else None) for column in self._columns(rows)]

    def _columns(self, rows: Sequence[Row]) -> list[list[float]]:
        return [[value for row in rows if (value := ratio.of(row))] for ratio in self.ratios]

    def summary(self, rows: Sequence[Row]) -> list[str]:
        """Workloads without a ratio are left out, so the last line says how many were scored."""
        if not self.ratios:
            return []
        columns = self._columns(rows)
        lines = {
            "geometric mean": self.means(rows),
            "lowest": [_factor(min(column, default=None)) for column in columns],
            "scored": [f"{len(column)} of {len(rows)}" for column in columns],
        }
        return [self._line(title, [""] * len(self.contenders) + cells) for title, cells in lines.items()]

    def _line(self, title: str, cells: Iterable[str]) -> str:
        return title.ljust(self.width) + "".join(f"{cell:>12}" for cell in cells)


def _milliseconds(result: Result | None) -> str:
    if result is None:
        return "-"
    if "best" not in result:
        return "FAILED"
    milliseconds = 1000 * result["best"]
    return f"{milliseconds:.{4 if milliseconds < 0.1 else 2}f}"


def _factor(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
