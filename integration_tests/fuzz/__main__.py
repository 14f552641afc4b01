"""`python -m integration_tests.fuzz --count 1000 --seed 0`"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from integration_tests.fuzz.generate import MAKERS, generate
from integration_tests.fuzz.shrink import shrink
from integration_tests.fuzz.stages import DEFAULT_STAGES, STAGES
from integration_tests.fuzz.worker import Failure, Worker

_CPU_SECONDS_TO_SHRINK = 2  # an edit may make a loop endless
_CPP_BATCH = 60


def command(
    files: Annotated[list[Path] | None, typer.Argument(help="Run these saved cases.", exists=True)] = None,
    count: Annotated[int, typer.Option(help="How many kernels to generate.")] = 100,
    seed: Annotated[int, typer.Option(help="The seed of the first; the others count up from it.")] = 0,
    small: Annotated[bool, typer.Option("--small", help="Make short kernels, which take a third of the time.")] = False,
    kind: Annotated[str | None, typer.Option(help=f"Make only one of {', '.join(MAKERS)}.")] = None,
    stages: Annotated[str, typer.Option(help=f"Any of {', '.join(STAGES)}.")] = ",".join(DEFAULT_STAGES),
    save: Annotated[Path, typer.Option(help="The folder for failing cases.")] = Path("fuzz-failures"),
    shrinking: Annotated[bool, typer.Option("--shrink/--no-shrink", help="Shrink each new kind of failure.")] = True,
) -> None:
    """Compare each stage of the toolchain with sim, on random kernels."""
    names = stages.split(",")
    if unknown := set(names) - set(STAGES):
        raise typer.BadParameter(f"there is no stage {min(unknown)!r}; the stages are {', '.join(STAGES)}")
    if kind and kind not in MAKERS:
        raise typer.BadParameter(f"there is no kind {kind!r}; the kinds are {', '.join(MAKERS)}")
    saved = [(file.stem, file.read_text(encoding="utf-8-sig")) for file in files or ()]
    cases = saved or ((f"seed_{number}", generate(number, small, kind)) for number in range(seed, seed + count))
    failures: list[Failure] = []
    with Worker() as worker:
        for name, source in _announced(worker, iter(cases)) if "cpp" in names else cases:
            if not (failure := worker.first_failure(source, names)):
                continue
            is_new = all(failure[:2] != earlier[:2] for earlier in failures)
            failures.append(failure)
            if is_new and shrinking:
                source, failure = _shrunk(worker, source, failure)
            save.mkdir(parents=True, exist_ok=True)
            (save / f"{name}.py").write_text(source, encoding="utf-8")
            shown = f"{failure}\n{source * shrinking}" if is_new else f"{failure.stage}: {failure.kind}"
            print(f"{save / name}.py: {shown}", flush=True)
    print(f"{len(failures)} of {len(saved) or count} kernels fail")
    raise typer.Exit(bool(failures))


def _announced(worker: Worker, cases: Iterator[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    while batch := [*islice(cases, _CPP_BATCH)]:
        worker.expect_cpp([source for _, source in batch])
        yield from batch


def _shrunk(worker: Worker, source: str, failure: Failure) -> tuple[str, Failure]:
    found = [failure]
    # The back ends' stages trust the optimiser, so an edit must not slip from their bug to one of its own.
    stages = ["opt", failure.stage] if failure.stage in ("cpu", "cpu-team", "cpp") else [failure.stage]

    def still_fails(candidate: str) -> bool:
        again = worker.first_failure(candidate, stages, _CPU_SECONDS_TO_SHRINK)
        if again is None or again[:2] != failure[:2]:
            return False
        found.append(again)
        return True

    return shrink(source, still_fails), found[-1]


if __name__ == "__main__":
    typer.run(command)
