import math
import os

import pytest

# Read when JAX starts. The sharding tests need several devices.
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count=4"
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # the tests' time goes on compiling
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def x64():
    with pytest.importorskip("jax").enable_x64(True):
        yield


@pytest.fixture(params=["numpy", "numba", "jax"])
def backend(request):
    """Each back end, in float64."""
    if request.param == "jax":
        request.getfixturevalue("x64")
    return request.param


@pytest.fixture
def narrowing(monkeypatch):
    """The default back end takes the narrow engine wherever it can. For each row that it tries, whether that did."""
    from einpgm.engines.narrow.engine import Narrow
    from einpgm.queries.runner import Runner

    tried, attempt, seconds = [], Narrow._attempt, Runner.narrow_seconds
    monkeypatch.setattr(Runner, "_narrow_repays", lambda *_: True)
    monkeypatch.setattr(Runner, "narrow_seconds", lambda *args: 0 if seconds(*args) < math.inf else math.inf)

    def noting(self, inputs, runs=True):
        out = attempt(self, inputs, runs)
        tried.extend([out is not None] * runs)
        return out

    monkeypatch.setattr(Narrow, "_attempt", noting)
    return tried


@pytest.fixture
def engine(request):
    """The keywords for a name such as "numba", "narrow" or "jax-tape-32"."""
    backend, *rest = request.param.split("-")
    if backend == "narrow":
        request.getfixturevalue("narrowing")
        return {"backend": "auto"}
    if backend != "jax":
        return {"backend": backend}
    request.getfixturevalue("x64") if rest[1] == "64" else pytest.importorskip("jax")
    return {"backend": backend, "lowering": rest[0]}
