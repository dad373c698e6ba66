"""Times dynamax for benchmarks.gaussian, in any Python that has it: python -P dynamax_smoother.py JOB.npz OUT.npz"""

import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.linear_gaussian_ssm.inference import lgssm_smoother, make_lgssm_params

jax.config.update("jax_enable_x64", True)
job = dict(np.load(sys.argv[1]))


def smoothed(cells):
    """dynamax takes no gaps, so a missing cell becomes a reading of nothing."""
    seen = ~jnp.isnan(cells)
    parts = job["mean"], job["covariance"], job["move"], job["noise"], job["reading"] * seen[..., None]
    found = lgssm_smoother(make_lgssm_params(*map(jnp.asarray, (*parts, job["error"]))), jnp.where(seen, cells, 0))
    return found.smoothed_means, jnp.diagonal(found.smoothed_covariances, 0, -2, -1)


cells = jnp.asarray(job["cells"])
run, times = jax.jit(jax.vmap(smoothed) if len(cells) > 1 else lambda x: smoothed(x[0])), []
for _ in range(4):
    start = time.perf_counter()
    means, variances = jax.block_until_ready(run(cells))
    times.append(time.perf_counter() - start)
np.savez(sys.argv[2], seconds=statistics.median(times[1:]), means=means, variances=variances)
