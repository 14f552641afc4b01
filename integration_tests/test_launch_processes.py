"""Launches as whole processes meet them: the disk cache, forks, signals, exits, memory and clusters."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples" / "frameworks"
PRELUDE = """\
import gc, multiprocessing, os, sys, threading, time
import numpy as np
import cube
from cube import Array, i64

@cube.kernel
def count(y: Array[i64]):
    y[cube.ABSOLUTE_POS] += 1

@cube.kernel
def endless(y: Array[i64]):
    while cube.atomic_load(y, 0) == 0:
        cube.atomic_store(y, 1, 1)

def counted(kernel=count, length=1_000_000):
    y = np.zeros(length, np.int64)
    for _ in range(3):
        kernel.over(length)(y)
    return int(y.sum())

def resident_megabytes():
    gc.collect()
    with open("/proc/self/smaps_rollup") as file:  # exact, where the count that `ps` shows lags on each core
        return int(file.read().partition("Anonymous:")[2].split()[0]) / 1024

if __name__ == "__main__":
"""


def python(*arguments):
    environment = os.environ | {"CUBE_DEVICE": "cpu", "CUBE_THREADS": "2"}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def run(tmp_path):
    def run(main):
        (tmp_path / "program.py").write_text(PRELUDE + textwrap.indent(textwrap.dedent(main), "    "))
        done = python("-W", "ignore::DeprecationWarning", tmp_path / "program.py")  # of forks among threads
        assert not done.stderr
        return done.stdout.split()

    return run


def test_a_warm_cache_runs_no_optimiser_and_no_llvm_but_an_edited_helper_does(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    main = """
        from llvmlite import binding
        from helpers import step

        parsed, parse = [], binding.parse_assembly
        binding.parse_assembly = lambda *arguments: (parsed.append(1), parse(*arguments))[1]

        @cube.kernel
        def advance(y: Array[i64]):
            y[cube.ABSOLUTE_POS] += step()

        print(counted(advance, 1), bool(parsed), "cube_opt" in sys.modules)
        assert not {"typer", "google.protobuf", "importlib.metadata"} & sys.modules.keys(), "slow imports"
    """
    for step, expected in (1, "3 True True"), (1, "3 False False"), (2, "6 True True"):
        (tmp_path / "helpers.py").write_text(f"import cube\n@cube.func\ndef step():\n    return {step}\n")
        assert run(main) == expected.split()


def test_processes_share_a_cache_that_is_new_then_damaged_then_read_only_and_full(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CUBE_CACHE_DIR", str(folder := tmp_path / "not yet" / "cache"))
    main = """
        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(*pool.starmap(counted, [(count, 5)] * 3, chunksize=1))
    """
    assert run(main) == ["15"] * 3
    entries = {path: path.read_bytes() for path in folder.iterdir()}
    assert entries and all(path.suffix == ".cube" for path in entries)
    for path, content in entries.items():
        path.write_bytes(content[:-99] + bytes([content[-99] ^ 1]) + content[-98:])
    folder.chmod(0o500)
    assert run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); print(counted(count, 5))") == ["15"]
    assert {*folder.iterdir()} == {*entries}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_kernels_go_to_workers_after_the_parent_has_launched_them(run, method):
    assert run(f"""
        print(counted())
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            print(*pool.map(counted, [count] * 2), counted())
    """) == 4 * ["3000000"]  # fmt: skip


def test_a_fork_while_other_threads_compile_and_launch(run):
    assert run("""
        @cube.kernel
        def fill(y: Array[i64], value: cube.Const):
            y[cube.ABSOLUTE_POS] = value

        def work(value):
            fill.over(100_000)(y := np.zeros(100_000, np.int64), value)
            return (y == value).all()

        def keep_busy(step):
            for value in range(0, 10**9):
                work(value * step)

        work(0)
        for step in 0, 1:
            threading.Thread(target=keep_busy, args=[step], daemon=True).start()
        for value in range(1, 7):
            time.sleep(0.01)
            if not (child := os.fork()):
                os._exit(0 if work(-value) else 1)
            print(os.waitpid(child, 0)[1])
    """) == 6 * ["0"]  # fmt: skip


def test_the_interpreter_exits_while_kernels_run(run):
    assert run("""
        import atexit

        def forever():
            while True:
                counted()

        atexit.register(lambda: print(counted()))
        flags = np.zeros(2, np.int64)
        threading.Thread(target=endless[2, 1], args=[flags], daemon=True).start()
        threading.Thread(target=forever, daemon=True).start()
        while not flags[1]:
            counted()
    """) == ["3000000"]  # fmt: skip


def test_the_exit_waits_for_a_compile_after_the_programs_own_handlers(run):
    assert run("""
        import atexit, functools

        @functools.cache
        def slowly():
            begun.set()
            time.sleep(0.3)
            print("traced", flush=True)
            return 1

        @cube.kernel
        def late(y: Array[i64]):
            y[0] = cube.comptime(slowly())

        leaving, begun = threading.Event(), threading.Event()
        atexit.register(lambda: (leaving.set(), begun.wait()))
        print(counted())
        threading.Thread(target=lambda: leaving.wait() and counted(late, 1), daemon=True).start()
    """) == ["3000000", "traced"]  # fmt: skip


def test_a_fault_ends_counted_loops_that_only_wait_or_compute(run):
    assert (
        run("""
        @cube.kernel
        def stranded(y: Array[i64], waits: cube.Const[bool]):
            if cube.CUBE_POS == 0:
                while cube.atomic_load(y, 1) == 0:
                    pass
                y[2] = 0
            cube.atomic_store(y, 1, 1)
            h = 1
            for j in range(2**62):
                h = h * h + j
                if waits and cube.atomic_load(y, 0):
                    break
            y[0] = h

        for waits in (True, False):
            try:
                stranded[2, 1](np.zeros(2, np.int64), waits)
            except IndexError:
                print("ended")
    """)
        == ["ended"] * 2
    )


def test_ctrl_c_ends_a_long_loop_in_one_unit(run):
    assert run("""
        import signal

        @cube.kernel
        def churn(y: Array[i64], n: int):
            h = 1
            for j in range(n):
                h = h * h + j
            y[0] = h

        @cube.kernel
        def circle(y: Array[i64], n: int):
            for j in range(n):
                y[j & 7] += 1

        @cube.kernel
        def stand(y: Array[i64], n: int):
            for j in range(n):
                y[j * y[7]] += y[1]

        def interrupt(clock, start):
            while time.clock_gettime(clock) < start + 0.1:  # so the loop has begun, however busy the machine
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        y, clock = np.zeros(8, np.int64), time.pthread_getcpuclockid(threading.get_ident())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for kernel in stand, circle, churn:
            for _ in range(5):
                kernel[1, 1](y, 3)
            signal.signal(signal.SIGINT, signal.default_int_handler)  # as a notebook does before every cell
            try:
                threading.Thread(target=interrupt, args=[clock, time.thread_time()]).start()
                kernel[1, 1](y, 2**62)
            except KeyboardInterrupt:
                print("interrupted")
    """) == 3 * ["interrupted"]  # fmt: skip


def test_ctrl_c_ends_an_endless_kernel_once_and_later_launches_work(run):
    assert run("""
        import signal

        def interrupt(flags):
            while not flags[1]:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        for warm in False, True:
            for _ in range(3 * warm):
                endless[4, 32](np.ones(2, np.int64))
            flags = np.zeros(2, np.int64)
            threading.Thread(target=interrupt, args=[flags], daemon=True).start()
            try:
                endless[4, 32](flags)
            except KeyboardInterrupt:
                print("interrupted", counted())
    """) == 2 * ["interrupted", "3000000"]  # fmt: skip


def test_memory_is_flat_over_a_million_launches_and_dropped_kernels_are_unloaded(run):
    total, after_launches, after_kernels = run("""
        import ctypes

        def churn(kernels):
            for _ in range(kernels):
                @cube.kernel
                def fresh(y: Array[i64]):
                    y[cube.ABSOLUTE_POS] += 1

                counted(fresh, 1)
            return resident_megabytes()

        ctypes.CDLL(None).prctl(41, *map(ctypes.c_long, (1, 0, 0, 0)))  # PR_SET_THP_DISABLE: no steps of 2 MB
        counted()
        before, y = resident_megabytes(), np.zeros(8, np.int64)
        for _ in range(1_000_000):
            count.over(8)(y)
        print(y[0], resident_megabytes() - before)
        before = churn(200)
        print(churn(200) - before)
    """)
    assert total == "1000000"
    assert float(after_launches) < 2  # two bytes a launch
    assert float(after_kernels) < 4.5  # LLVM's linker keeps 9 KB of each, and 45 KB if nothing is unloaded


def test_a_kernel_may_be_loaded_far_from_the_runtime(run):
    assert run("""
        import ctypes, mmap

        def reserve(size):
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            return libc.mmap(None, ctypes.c_size_t(size), 0, flags, -1, ctypes.c_long(0))

        @cube.kernel
        def later(y: Array[i64]):
            y[cube.ABSOLUTE_POS] += i64(cube.exp(y[cube.ABSOLUTE_POS] * 0.001) * 2.5)  # constants, so that it has data

        libc = ctypes.CDLL(None)
        libc.mmap.restype = ctypes.c_void_p
        print(counted())
        beyond = reserve(8 << 30)  # past the reach of a 32-bit offset
        for size in 1 << 20, mmap.PAGESIZE:
            while reserve(size) > beyond:  # fills the gaps on this side
                pass
        print(counted(later))
    """) == ["3000000", "6000000"]  # fmt: skip


def test_launches_on_tensors_use_pytorchs_threads_except_after_a_fork(run):
    assert run("""
        import signal, torch

        def on_tensor():
            y = np.zeros(1_000_000, np.int64)
            count[1000, 1000](torch.from_numpy(y))
            return int(y.sum())

        def in_a_child():
            if not (child := os.fork()):
                signal.alarm(60)
                os._exit(on_tensor() + on_tensor() + on_tensor() != 3_000_000)
            return os.waitpid(child, 0)[1]

        def threads():
            return len(os.listdir("/proc/self/task"))

        torch.set_num_threads(2)
        torch.ones(1_000_000).add_(1)
        print(in_a_child())  # before Cube has looked for PyTorch's threads
        print(*(on_tensor() for _ in range(3)), in_a_child())
        torch.set_num_threads(6)
        before = threads()
        for _ in range(200):  # on a busy machine, launches leave those threads alone for a while
            if on_tensor() and threads() > before:  # only a parallel region makes OpenMP start its new ones
                break
            time.sleep(0.05)
        print(threads() - before)
    """) == ["0", *3 * ["1000000"], "0", "4"]  # fmt: skip


def test_the_pytorch_operator():
    assert "torch.compile agrees" in python(EXAMPLES / "torch_op.py", "aot_eager").stdout


def test_the_dask_stencil():
    assert "agree with NumPy" in python(EXAMPLES / "dask_stencil.py").stdout
