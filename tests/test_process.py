"""An ordinary process survives, and is left as it was. Most of these need a process of their own."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import close, grid, leaf_codes

import einpgm as ep

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals or limits")
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np, einpgm as ep
net = ep.example("alarm")
codes = ep.Codes(np.arange(30_000)[:, None] % 3 - 1, ["HISTORY"])
expected = ep.marginals(net, codes[:3], backend="numpy").stacked
def check(**options):
    np.testing.assert_allclose(ep.marginals(net, codes, **{"backend": "numba"} | options).stacked[-3:], expected)
    print("right", flush=True)
def once(condition):
    while not condition():
        time.sleep(0.001)
"""


def run(code, **environment):
    """What it prints, by words."""
    environment = {name: x for name, x in os.environ.items() if not name.startswith(("JAX", "XLA"))} | environment
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + code], env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def cache_for(moment, empty):
    """Numba is imported only where there is no machine code yet."""
    return {"NUMBA_CACHE_DIR": str(empty)} if moment.startswith("numba") else {}


@posix
@pytest.mark.parametrize("moment", ["llvmlite.binding.ffi", "numba.core.types"])
def test_ctrl_c_while_a_compiler_is_imported(moment, tmp_path):
    code = f"""
def interrupt():
    once(lambda: "{moment}" in sys.modules)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
try:
    check()
except KeyboardInterrupt:
    print("stopped")
check()
"""
    assert run(code, **cache_for(moment, tmp_path)) == ["stopped", "right"]


@posix
def test_ctrl_c_stops_a_long_sequence():
    code = """
z, wide = ep.CPT("z", range(200), np.full(200, 1 / 200)), np.random.default_rng(0).dirichlet(np.ones(200), 200)
dbn = ep.DynamicNetwork([z], [ep.CPT("z", range(200), wide, [ep.previous("z")])])
score = ep.compile(ep.log_evidence, dbn, backend="numba")
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
start = time.perf_counter()
try:
    score(ep.Codes(np.full((5_000_000, 1), -1), ["z"]))
except KeyboardInterrupt:
    print(time.perf_counter() - start < 10)  # of some minutes
"""
    assert run(code) == ["True"]


def test_a_batch_in_a_thread_after_the_main_one_has_returned():
    assert run("threading.Thread(target=lambda: (threading.main_thread().join(), check())).start()") == ["right"]


@posix
@pytest.mark.parametrize("moment", ["numba.core.types", "llvmlite.binding.ffi", "einpgm.circuit.simplify"])
def test_a_fork_while_another_thread_builds(moment, tmp_path):
    code = f"""
threading.Thread(target=check).start()
once(lambda: "{moment}" in sys.modules)
if not (child := os.fork()):
    signal.alarm(100)
    check()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""
    assert run(code, **cache_for(moment, tmp_path)) == ["right", "right"]


def test_kept_code_runs_without_numba():
    code = """
check()
ep.compile(ep.marginals, net, dtype="float32", backend="numba")
ep.marginals(net, {"BP": "LOW"}, backend="narrow")
ep.approximate.marginals(net, {"BP": "LOW"}, method="gibbs", samples=100, seed=0)
z = ep.CPT("z", [0, 1], [0.5, 0.5])
dbn = ep.DynamicNetwork([z], [ep.CPT("z", [0, 1], [[0.9, 0.1], [0.2, 0.8]], [ep.previous("z")])])
print(round(ep.marginals(dbn, lengths=[200], backend="numba")["z"].values[-1, 0], 3))
walk = ep.state_space([[1]], [[1]], [[1]], [[1]], [0], [[1]])
print(round(ep.marginals(walk, {"y0": [2.0] * 99}, backend="numba")["x0"].mean[-1], 3), "numba" in sys.modules)
"""
    assert run(code)[:3] == ["right", "0.667", "2.0"]
    assert run(code) == ["right", "0.667", "2.0", "False"]


def test_without_numbas_compiler():
    assert run("check(); check(backend='auto'); ep.compile(ep.marginals, net)", NUMBA_DISABLE_JIT="1") == ["right"] * 2


@posix
def test_a_damaged_cache_or_a_full_disk_only_costs_time(tmp_path):
    code = "from einpgm.circuit.merging import fill_offsets\n"
    code += "fill_offsets(np.array([[3], [2]]), x := np.zeros((1, 3), int)); print(x.tolist() == [[0, 2, 4]])"
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["True"]
    (index,) = tmp_path.rglob("*.o")
    index.write_bytes(b"")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
    assert run(full + code, NUMBA_CACHE_DIR=str(tmp_path)) == run(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["True"]
    assert index.stat().st_size


@posix
def test_a_limit_on_address_space_counts():
    code = """
import psutil, resource
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
try:
    ep.marginals(net, ep.Codes(np.zeros((2_000_000, 1), np.int8), ["HISTORY"]))
except ep.TooLargeError:
    print("refused")
"""
    assert run(code) == ["refused"]


def test_nothing_in_the_process_changes():
    code = """
import csv, gc, random, warnings
import numba  # whose own hooks are not ours
def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return csv.field_size_limit(), gc.get_threshold(), random.getstate(), np.geterr(), dict(os.environ), handlers
before, gc.disable, os.register_at_fork = state(), None, None
check(order="random-greedy")
ep.compile(ep.sample, net, n=1)()
print(state() == before, threading.active_count())
"""
    assert run(code) == ["right", "True", "1"]


def test_tiny_likelihoods_after_jax_has_used_threads():
    pytest.importorskip("jax")
    code = """
import jax
jax.jit(lambda array: ep.marginals(net, ep.Codes(array, codes.columns)).stacked)(codes.array).block_until_ready()
for backend in "numpy", "numba":
    found = ep.log_evidence(net, codes, likelihoods={"BP": np.full((len(codes), 3), 1e-310)}, backend=backend)
    print(np.allclose(found, ep.log_evidence(net, codes) + np.log(1e-310)))
"""
    assert run(code, EINPGM_THREADS="2") == ["True", "True"]


def test_the_first_jitted_function_is_traced_once():
    pytest.importorskip("jax")
    code = """
import jax
score = jax.jit(lambda array: print("traced") or ep.log_evidence(net, ep.Codes(array, codes.columns)))
score(codes.array), score(codes.array)
"""
    assert run(code) == ["traced"]


def test_steps_of_high_rank_do_not_crash_xla():
    pytest.importorskip("jax")
    code = """
import jax
rng, names = np.random.default_rng(2), [f"v{i}" for i in range(14)]
tables = [(rng.dirichlet([1, 1], (2,) * min(i, 11)), [names[j] for j in rng.permutation(i)[:11]]) for i in range(14)]
net = ep.BayesianNetwork([ep.CPT(name, [0, 1], *table) for name, table in zip(names, tables)])
array = rng.integers(-1, 2, (64, 14))
score = lambda array: ep.marginals(net, ep.Codes(array, names), lowering="dense").stacked
print(np.allclose(jax.jit(score)(array), score(array), atol=1e-5))
"""
    assert run(code) == ["True"]


@pytest.mark.parametrize("lowering", ["auto", "dense", "tape"])
def test_strict_promotion(lowering):
    jax = pytest.importorskip("jax")
    asia = ep.example("asia")
    net = ep.BayesianNetwork([*asia.cpts.values(), ep.NoisyOr("cough", ["no", "yes"], {"bronc": {"yes": 0.8}})])
    codes, logs = leaf_codes(net, 3), np.array([0, -1], np.float32)

    def answers(array, logs, lowering="auto"):
        given = {"evidence": ep.Codes(array, codes.columns), "log_likelihoods": {"tub": logs}, "lowering": lowering}
        result = ep.marginals(net, **given)
        return result.log_evidence.sum(), (result["lung"].log_values, ep.map_query(net, **given).log_score)

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        gradient, found = jax.jit(jax.grad(answers, 1, has_aux=True), static_argnums=2)(codes.array, logs, lowering)
    close(gradient, ep.marginals(net, codes, log_likelihoods={"tub": logs})["tub"].values.sum(0))
    for ours, theirs in zip(found, answers(codes.array, logs)[1]):
        close(ours, theirs)


@pytest.mark.parametrize("side", [36, 40])
def test_a_hopeless_grid_gets_no_long_search(side, monkeypatch):
    """Seconds are as the search itself counts them."""
    budget, budgets = ep.OrderSearch._budget, []
    monkeypatch.setattr(ep.OrderSearch, "_budget", lambda *given: budgets.append(budget(*given)) or budgets[-1])
    with pytest.raises(ep.TooLargeError):
        ep.marginals(grid(side))
    assert max(budgets) <= 1.5
