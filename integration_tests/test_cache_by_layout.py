"""`cube.cache_by_layout` tells the same calls apart in Python and in native code."""

import gc
import pickle
import sys
import weakref
from dataclasses import make_dataclass

import cloudpickle
import numpy as np
import pytest
import torch

import cube

X = np.ones((4, 6), np.float32)
T = torch.ones(4, 6)
UNLIKE = [
    (), (X,), (X, X), (X.T,), (X.T.copy(),), (X[:3],), (X[::-1],), (X[:, :5],), (X[None],), (X[0, 0, ...],), (X[:0],),
    (X.view(np.int32),), (X.view(">f4"),), (X.view(np.recarray),), (X.view([("a", "f4")]),), (X.view([("b", ">f4")]),),
    (T,), (T.T,), (T.T.contiguous(),), (T[:3],), (T[:0],), (T.int(),), (T.to("meta"),), (T.clone().requires_grad_(),),
    (torch.nn.Parameter(T),), (X, 1), (X, 2), (X, True), (X, 1.0), (X, 0.0), (X, -0.0), (X, np.int64(1)),
    (X, np.int64(2)), (X, None), (X, (1, 2)), (X, (1, 2.0)), (X, [1, 2]), (X, "1"), (X, np.float32), (X, X.dtype),
    (torch.empty(2, dtype=torch.int8),), (torch.empty(2, dtype=torch.int4),), (X, np.ndarray),
]  # fmt: skip


@pytest.fixture
def fresh():
    """Gives a new object whenever it really runs."""
    return cube.cache_by_layout(lambda *arguments: object())


def warmed(cached, *arguments):
    first, *others = (cached(*arguments) for _ in range(4))
    assert all(other is first for other in others)
    return first


def test_unlike_calls_have_their_own_results(fresh):
    results = [warmed(fresh, *arguments) for arguments in UNLIKE]
    assert len(set(results)) == len(UNLIKE)
    assert [fresh(*arguments) for arguments in UNLIKE] == results


@pytest.mark.parametrize("array", [X, T], ids=["numpy", "torch"])
def test_contents_do_not_count_and_a_warm_call_runs_no_python(fresh, array):
    result, other, events = warmed(fresh, array, 1000), array * 2, []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    again = fresh(other, int("1000"))
    sys.setprofile(None)
    assert again is result and "call" not in events


def test_changes_in_place_count(fresh):
    tensor, sizes = torch.ones(2, 3), [1, 2]
    seen = {warmed(fresh, tensor, sizes)}
    for change in tensor.t_, tensor.requires_grad_, sizes.pop:
        change()
        seen.add(warmed(fresh, tensor, sizes))
    assert len(seen) == 4


def test_the_device_and_autograds_mode_count(fresh, monkeypatch):
    monkeypatch.delenv("CUBE_DEVICE", raising=False)
    wanted = torch.ones(3, requires_grad=True)
    usual = warmed(fresh, wanted)
    with torch.no_grad():
        assert warmed(fresh, wanted) is not usual
    with torch.autograd.forward_ad.dual_level():
        assert len({usual, fresh(wanted), fresh(wanted)}) == 3
    with cube.device("sim"):
        on_sim = warmed(fresh, wanted)
    assert fresh(wanted) is usual is not on_sim
    monkeypatch.setenv("CUBE_DEVICE", "sim")
    assert fresh(wanted) is on_sim


def test_what_is_not_kept(fresh):
    for argument in bytearray(1), [0] * 65, ([0] * 65,), (T,), [1, (X,)], {"x": X}, make_dataclass("Holder", ["x"])(T):
        assert len({fresh(argument) for _ in range(4)}) == 4
    before = warmed(fresh, array := X.copy())
    alive, array = weakref.ref(array), None
    gc.collect()
    fresh.cache_clear()
    assert alive() is None and warmed(fresh, X) is not before


def test_an_error_is_raised_each_time_and_the_function_keeps_its_name():
    @cube.cache_by_layout
    def fussy(x):
        if x.ndim == 1:
            raise TypeError("no vectors")
        return x.shape

    assert warmed(fussy, X) == (4, 6) and fussy.__name__ == "fussy"
    for _ in range(3):
        with pytest.raises(TypeError, match="no vectors"):
            fussy(X[0])
    with pytest.raises(TypeError, match="takes no keywords, but got 'x'"):
        fussy(x=X)


def test_the_cache_may_be_cleared_in_the_middle_of_a_warm_call(fresh):
    class Clearing:
        __hash__ = object.__hash__

        def __eq__(self, other):
            fresh.cache_clear()
            gc.collect()
            return False

    assert warmed(fresh, Clearing()) is not fresh(Clearing())


@cube.cache_by_layout
def shape_of(x):
    return x.shape


def test_a_warm_function_pickles_by_name_or_by_value():
    for pickler, function in (pickle, shape_of), (cloudpickle, cube.cache_by_layout(lambda x: x.shape)):
        warmed(function, X)
        assert pickle.loads(pickler.dumps(function))(X.T) == (6, 4)
