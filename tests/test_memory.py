"""A large result's memory is used again, but only once nothing can read it."""

import mmap
import os

import numpy as np
import pytest
from support import leaf_codes

import einpgm as ep
from einpgm.engines import memory

pytestmark = pytest.mark.skipif(not hasattr(mmap, "MADV_FREE"), reason="this system cannot take back lent pages")


@pytest.mark.parametrize(
    "keep",
    [
        lambda result: result["HR"].values[::2],
        lambda result: memoryview(result.to_columns()["P(HR=LOW)"]),
        lambda result: np.from_dlpack(result.stacked),
        lambda result: pytest.importorskip("pyarrow").array(result["HR"].values[:, 0]),
        lambda result: result.to_frame(),
    ],
)
def test_any_view_keeps_its_numbers(keep):
    net = ep.example("alarm")
    codes = leaf_codes(net, 10_000)
    kept = keep(ep.marginals(net, codes))
    expected = np.array(kept)
    for _ in range(2):
        ep.marginals(net, codes[::-1])
    np.testing.assert_array_equal(kept, expected)


def test_one_block_is_kept_for_a_matrix_of_about_its_size():
    first, second = (memory.matrix(100, 20_000, recycle=True) for _ in range(2))
    address = second.ctypes.data
    del first, second
    assert len(memory._spare) == 1
    again = memory.matrix(100, 19_000, recycle=True)
    assert again.ctypes.data == address
    assert not memory._spare
    del again
    small = memory.matrix(100, 6000, recycle=True)
    assert len(small.base.base) < 8 << 20


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_has_its_own_copy():
    values = memory.matrix(100, 10_000, recycle=True)
    values[:] = 1
    if not (child := os.fork()):
        values[:] = 2
        os._exit(0)
    os.waitpid(child, 0)
    assert (values == 1).all()
