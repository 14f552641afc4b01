import ctypes
import ctypes.util
import os
import platform
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

COUNT = """
  atomicrmw add ptr %a.cube, i64 1 monotonic
  %thread = call i64 @pthread_self()
  store i64 %thread, ptr %b.cube
  br label %next
"""
# Like COUNT, but no cube ends before `n` have begun, which takes `n` threads. The last element of `a` counts them.
MEET = """
  %begun = getelementptr i64, ptr %a, i64 %n
  atomicrmw add ptr %begun, i64 1 monotonic
  br label %wait
wait:
  call i32 @sched_yield()
  %seen = load atomic i64, ptr %begun monotonic, align 8
  %all = icmp uge i64 %seen, %n
  br i1 %all, label %met, label %wait
met:
"""
ENDLESS = """
  store atomic i64 1, ptr %a monotonic, align 8
  br label %spin
spin:
  %stop = load atomic i32, ptr %launch monotonic, align 4
  %going = icmp eq i32 %stop, 0
  br i1 %going, label %spin, label %done
"""


def zeros(count):
    return np.zeros(count, np.int64)


@pytest.fixture(scope="module")
def count(native):
    return native.kernel(COUNT, cube_cost=100)


@pytest.fixture(scope="module")
def meet(native):
    launch = native.kernel(MEET + COUNT)

    def threads_used(threads):
        a, b = zeros(threads + 1), zeros(threads)
        assert launch(threads, threads, a, b, n=threads)[0] == 0
        return len(set(b))

    return threads_used


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("cost", [1, 100, 1e12])
def test_every_cube_runs_once(native, cost, ordered):
    launch = native.kernel(COUNT, ordered=ordered, cube_cost=cost)
    for threads in (1, 2, 3, 16):
        for cubes in (0, 1, 2, 5, 17, 50, 51, 1000, 100_003):
            a, b = zeros(cubes + 1), zeros(cubes + 1)
            status, fault = launch(cubes, threads, a, b)
            assert (status, fault[0]) == (0, 0)
            assert (a[:-1] == 1).all() and a[-1] == 0
            assert len(np.unique(b[:-1])) <= threads


def test_a_grid_is_flattened(count):
    a = zeros(1000)
    count((7, 11, 5), 2, a, zeros(1000))
    assert a.tolist() == [1] * 385 + [0] * 615


def test_a_small_launch_stays_on_the_caller(count):
    b = zeros(40)
    count(40, 16, zeros(40), b)
    assert set(b) == {threading.get_ident()}


def test_an_estimate_at_launch_decides_what_is_small(native):
    estimate = """define internal double @SYMBOL.cost(ptr %info, ptr %cubes) {
      %n = load i64, ptr %info
      %count = sitofp i64 %n to double
      %cost = fmul double %count, 1000.0
      ret double %cost
    }"""
    launch = native.kernel(MEET + COUNT, open_ended=True, estimate=estimate)
    a, b = zeros(5000), zeros(5000)
    assert launch(5000, 3, a, b, n=0)[0] == 0 and set(b) == {threading.get_ident()}
    a, b = zeros(4), zeros(3)
    assert launch(3, 3, a, b, n=3)[0] == 0 and len(set(b)) == 3


def test_the_pool_grows_and_wakes(meet):
    for threads in (2, 3, 24, 2, 24):
        assert meet(threads) == threads
        time.sleep(0.01)  # long enough to fall asleep


class OpenMP:
    """Python threads stand in for OpenMP's. `numbers` has those of the last parallel region."""

    def __init__(self, count, delay=0):
        self.count, self.delay, self.numbers = count, delay, {}
        body, ask = ctypes.CFUNCTYPE(None, ctypes.c_void_p), ctypes.CFUNCTYPE(ctypes.c_int)
        self.functions = (
            ctypes.CFUNCTYPE(None, body, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)(self.parallel),
            ask(lambda: count),
            ask(lambda: self.numbers[threading.get_ident()]),
        )
        self.record = (ctypes.c_void_p * 3)(*(ctypes.cast(function, ctypes.c_void_p) for function in self.functions))

    def parallel(self, function, data, *_):
        def member(number):
            self.numbers[threading.get_ident()] = number
            everyone.wait()  # so that none ends, and leaves its identity to the next
            time.sleep(self.delay)
            function(data)

        everyone = threading.Barrier(self.count)
        others = [threading.Thread(target=member, args=[number]) for number in range(1, self.count)]
        for thread in others:
            thread.start()
        member(0)
        for thread in others:
            thread.join()

    def seats_taken(self, launch, threads):
        self.numbers.clear()
        a, b = zeros(threads + 1), zeros(threads)
        assert launch(threads, threads, a, b, n=threads, openmp=ctypes.addressof(self.record))[0] == 0
        assert len(set(b)) == threads
        return len(self.numbers.keys() & set(b))


def eventually(condition):
    return any(condition() or time.sleep(0.05) for _ in range(200))


@pytest.mark.parametrize("schedule", ["cubes", "team"])
@pytest.mark.parametrize(("lent", "threads"), [(1, 3), (8, 3), (3, 24)])
def test_openmps_threads_take_the_first_seats_and_workers_the_rest(native, lent, threads, schedule):
    launch, openmp = native.kernel(MEET + COUNT, schedules=(schedule,), largest_team=1), OpenMP(lent)
    # A worker that is still awake may take a seat first.
    assert eventually(lambda: openmp.seats_taken(launch, threads) == min(lent, threads))


def test_openmps_threads_get_a_rest_after_coming_late(native):
    launch, openmp = native.kernel(MEET + COUNT), OpenMP(2, delay=0.005)
    for _ in range(2):
        assert eventually(lambda: openmp.seats_taken(launch, 2) and not openmp.seats_taken(launch, 2))


def test_back_to_back_launches(count):
    a, b = zeros(200), zeros(200)
    for turn in range(3000):
        count(200, 2 + turn % 3, a, b)
    assert (a == 3000).all()


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("threads", [2, 16])
def test_a_cube_may_wait_for_the_one_before(native, threads, ordered):
    chain = """
      br label %wait
    wait:
      %before = load atomic i64, ptr %a.cube acquire, align 8
      %ready = icmp ne i64 %before, 0
      br i1 %ready, label %publish, label %yield
    yield:
      call i32 @sched_yield()
      br label %wait
    publish:
      %own = getelementptr i64, ptr %a.cube, i64 1
      %sum = add i64 %before, 1
      store atomic i64 %sum, ptr %own release, align 8
      br label %next
    """
    a = zeros(501)
    a[0] = 1
    native.kernel(chain, ordered=ordered, cube_cost=200)(500, threads, a)
    assert a.tolist() == list(range(1, 502))


def test_each_thread_takes_ordered_cubes_in_increasing_order(native):
    stamp = """
      %clock = getelementptr i64, ptr %a, i64 %n
      %now = atomicrmw add ptr %clock, i64 1 monotonic
      store i64 %now, ptr %a.cube
    """
    cubes = 200_000
    a, b = zeros(cubes + 1), zeros(cubes)
    native.kernel(stamp + COUNT, ordered=True, cube_cost=20)(cubes, 4, a, b, n=cubes)
    assert all((np.diff(a[:-1][b == thread]) > 0).all() for thread in np.unique(b))


@pytest.mark.parametrize("size", [64, 1 << 20, 64 << 20])
def test_scratch_is_aligned_and_per_thread(native, size):
    body = f"""
      %end = getelementptr i8, ptr %scratch, i64 {size - 8}
      store volatile i64 0, ptr %end
      store ptr %scratch, ptr %b.cube
      br label %next
    """
    launch = native.kernel(MEET + body, scratch_bytes=size)
    b = zeros(4)
    assert launch(4, 4, zeros(5), b, n=4)[0] == 0
    assert (b % 64 == 0).all() and np.diff(np.sort(b)).min() >= size


def test_impossible_scratch_is_a_status(native, meet):
    a = zeros(9)
    assert native.kernel(COUNT, scratch_bytes=1 << 60)(9, 3, a, zeros(9))[0] == 2
    assert not a.any() and meet(3) == 3


@pytest.mark.parametrize(("cubes", "threads"), [(8, 1), (100_000, 1), (100_000, 4)])
def test_one_whole_fault_is_reported(native, cubes, threads):
    body = """
      %bad = icmp uge i64 %cube, 5
      br i1 %bad, label %fault, label %next
    fault:
      call void @cube_fault(ptr %launch, i64 7, i64 %cube, i64 3, i64 %cube, i64 -9)
      br label %done
    """
    status, (site, cube, unit, index, extent) = native.kernel(body, cube_cost=10)(cubes, threads)
    assert (status, site, unit, extent) == (1, 7, 3, -9)
    assert cube == index and (cube == 5 if threads == 1 else cube >= 5)


def test_prints_never_overlap(native):
    launch = native.kernel("store i64 %cube, ptr %scratch\ncall void @cube_print(ptr %launch, i32 4, ptr %scratch)\n"
                           "br label %next", scratch_bytes=8)  # fmt: skip
    events = []

    def on_print(context, site, bits):
        events.append((site, bits[0]))
        time.sleep(0.0002)
        events.append((site, bits[0]))

    launch(40, 4, on_print=on_print)
    assert events[::2] == events[1::2]
    assert sorted(events[::2]) == [(4, cube) for cube in range(40)]
    assert launch(40, 4)[0] == 0  # with nobody listening


def test_launches_from_several_threads(count):
    def repeat(_):
        a, b = zeros(5000), zeros(5000)
        for _ in range(100):
            count(5000, 4, a, b)
        return set(a.tolist())

    with ThreadPoolExecutor(6) as executor:
        assert list(executor.map(repeat, range(6))) == [{100}] * 6


def when_set(flag, action):
    def wait():
        while not flag[0]:
            time.sleep(0.001)
        action()

    thread = threading.Thread(target=wait)
    thread.start()
    return thread


def test_a_busy_pool_leaves_a_launch_to_its_caller_and_an_interrupt_ends_it(native, count, meet):
    started, a, b, caller = zeros(1), zeros(5000), zeros(5000), []

    def second_launch():
        count(5000, 4, a, b)
        caller.append(threading.get_ident())
        native.function("cube_interrupt")()

    helper = when_set(started, second_launch)
    assert native.kernel(ENDLESS)(2, 2, started)[0] == 3
    helper.join()
    assert (a == 1).all() and set(b) == set(caller)
    assert meet(2) == 2  # an interrupt is not remembered


def test_sigint_stops_a_launch_and_reaches_the_handler(native):
    launch, watch = native.kernel(ENDLESS), native.function("cube_watch_interrupts", ctypes.c_int32)
    seen, previous = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    watch(1)
    try:
        for turn in range(2):
            signal.signal(signal.SIGINT, lambda *_, turn=turn: seen.append(turn))  # this displaces the watch
            started = zeros(1)
            helper = when_set(started, lambda: os.kill(os.getpid(), signal.SIGINT))
            assert launch(2, 2, started)[0] == 3
            helper.join()
    finally:
        watch(0)
        signal.signal(signal.SIGINT, previous)
    assert seen == [0, 1]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("during_a_launch", [False, True])
def test_a_forked_child_gets_a_pool_of_its_own(native, meet, during_a_launch):
    assert meet(3) == 3
    started = zeros(1)
    busy = threading.Thread(target=native.kernel(ENDLESS), args=(2, 2, started))
    if during_a_launch:
        busy.start()
        when_set(started, tuple).join()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(20)
            os._exit(meet(4))
        finally:
            os._exit(99)
    if during_a_launch:
        native.function("cube_interrupt")()
        busy.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
    assert meet(3) == 3


@pytest.mark.parametrize("threads", [1, 40])
def test_the_callers_rounding_mode_changes_no_answer(native, threads):
    third = """
      %three = sitofp i64 3 to double
      %count = sitofp i64 %n to double
      %divisor = fmul double %count, %three
      %third = fdiv double %count, %divisor
      store double %third, ptr %b.cube
      br label %next
    """
    launch = native.kernel(MEET + third, cube_cost=1 if threads == 1 else 1e12)
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = 0x800 if platform.machine() == "x86_64" else 0x400000
    b = np.zeros(threads)
    libm.fesetround(upward)
    try:
        launch(threads, threads, zeros(threads + 1), b, n=threads)
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert {value.hex() for value in b} == {"0x1.5555555555555p-2"}
