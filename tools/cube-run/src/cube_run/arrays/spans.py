"""Groups arrays by the memory that they share."""

from collections.abc import Mapping
from dataclasses import dataclass

from cube_run.arrays.view import View


@dataclass
class Span:
    """Addresses that are copied, or watched for races, as one piece."""

    low: int
    high: int
    names: list[str]


def spans_of(views: Mapping[str, View]) -> list[Span]:
    spans: list[Span] = []
    for low, high, name in sorted((*view.bounds(), name) for name, view in views.items() if not view.is_empty):
        if spans and low < spans[-1].high:
            spans[-1].high = max(spans[-1].high, high)
            spans[-1].names.append(name)
        else:
            spans.append(Span(low, high, [name]))
    return spans
