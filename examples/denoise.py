"""Denoising a 64 by 64 image. Each pixel tends to equal its neighbours, which is far too wide for exact inference."""

import numpy as np

import einpgm as ep

SIDE, FLIPPED, COUPLING = 64, 0.15, 0.8
y, x = np.mgrid[:SIDE, :SIDE] - SIDE / 2
image = ((np.hypot(x, y) < 26) ^ (np.hypot(x, y) < 16) ^ ((abs(x) < 8) & (abs(y) < 8))).astype(int)
noisy = image ^ (np.random.default_rng(0).random(image.shape) < FLIPPED)

pixels = np.array([[f"{i},{j}" for j in range(SIDE)] for i in range(SIDE)])
pairs = [*zip(pixels[:-1].flat, pixels[1:].flat), *zip(pixels[:, :-1].flat, pixels[:, 1:].flat)]
alike = np.exp(COUPLING * np.array([[1, -1], [-1, 1]]))
prior = ep.MarkovNetwork(dict.fromkeys(pixels.flat, (0, 1)), [ep.Factor(pair, alike) for pair in pairs])
camera = np.array([[1 - FLIPPED, FLIPPED], [FLIPPED, 1 - FLIPPED]])

result = ep.approximate.marginals(prior, likelihoods=dict(zip(pixels.flat, camera[noisy.ravel()])), seconds=4, seed=0)
restored = (result.stacked[1::2] > 0.5).reshape(SIDE, SIDE)

for before, after in zip(noisy[::2], restored[::2]):
    print("".join(" #"[k] for k in before), "|", "".join(" #"[int(k)] for k in after))
worst = max(error.max() for error in result.standard_error.values())
print(f"Method: {result.method}. Converged: {result.converged}. Largest standard error: {worst:.3f}")
print(f"Pixels right before: {(noisy == image).mean():.3f}, and after: {(restored == image).mean():.3f}")
