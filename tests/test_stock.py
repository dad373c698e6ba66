"""Single draws without a seed come from a stock, and must still be independent."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import einpgm as ep


def coins(count=60):
    """Two equal draws would be a wonder."""
    return ep.BayesianNetwork([ep.CPT(f"c{i}", ["heads", "tails"], [0.5, 0.5]) for i in range(count)])


def test_they_follow_the_model():
    net = ep.example("asia").with_tables({})
    codes = np.concatenate([ep.sample(net, 1).codes for _ in range(20_000)])
    for column, posterior in zip(codes.T, ep.marginals(net).values()):
        assert np.mean(column == 0) == pytest.approx(posterior.values[0], abs=0.03)  # over eight deviations
    assert np.isfinite(ep.log_evidence(net, ep.Codes(codes, net.variables))).all()


def test_one_reads_like_a_seeded_one():
    net = coins(3)
    own, seeded = ep.sample(net, 1), ep.sample(net, 1, seed=0)
    assert (own.codes.shape, own.codes.dtype) == (seeded.codes.shape, seeded.codes.dtype)
    assert own.to_frame().dtypes.equals(seeded.to_frame().dtypes)
    own.codes[:] = 5
    assert own.to_frame().to_numpy().tolist() == [[net.states["c0"][code] for code in own.codes[0]]]
    assert not len(own.impossible)


def test_threads_and_copies_never_share_a_draw():
    ep.sample(net := coins(), 1)
    with ThreadPoolExecutor(8) as pool:
        draws = list(pool.map(lambda own: ep.sample(own, 1).codes.tobytes(), [net, copy.copy(net)] * 1000))
    assert len(set(draws)) == 2000


FORKED = """
import os, einpgm as ep
net = ep.BayesianNetwork([ep.CPT(f"c{i}", [0, 1], [0.5, 0.5]) for i in range(60)])
ep.sample(net, 1)
if os.fork():
    os.wait()
print(*(ep.sample(net, n).codes.tobytes().hex() for n in (2, 1)))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_forked_process_has_draws_of_its_own():
    assert len(set(subprocess.check_output([sys.executable, "-c", FORKED]).split())) == 4


@pytest.mark.parametrize("count", [0, 5000])
def test_any_number_of_variables(count):
    net = coins(count)
    assert {ep.sample(net, 1).codes.shape for _ in range(3)} == {(1, count)}
