"""Follow a boat through noisy and dropped position readings: live, afterwards, and ahead."""

import numpy as np

import einpgm as ep

STEPS, POSITION = 300, ["east", "north"]
# Each second, a random push changes the speed, and the position by half as much. So the noise is singular.
push = np.kron([[0.5], [1]], np.eye(2))
boat = ep.state_space(
    transition=np.kron([[1, 1], [0, 1]], np.eye(2)),
    process_noise=0.01 * push @ push.T,
    observation=np.eye(2, 4),
    observation_noise=[[9, 3], [3, 9]],
    mean=[0, 0, 1, 0],
    covariance=[100, 100, 1, 1],
    states=[*POSITION, "east speed", "north speed"],
    outputs=["gps east", "gps north"],
)

voyage, rng = ep.sample(boat, 1, lengths=[STEPS], seed=0), np.random.default_rng(0)
truth = np.hstack([voyage[name] for name in POSITION])
readings = {name: np.where(rng.random(STEPS) < 0.3, np.nan, voyage[name][:, 0]) for name in ("gps east", "gps north")}
for column in readings.values():
    column[140:170] = np.nan  # under a bridge

live, estimates = None, []
for second in range(STEPS):
    live = ep.filtering(boat, {name: column[second] for name, column in readings.items()}, after=live)
    estimates.append([live[name].mean[0] for name in POSITION])
smoothed = ep.query(boat, POSITION, readings)
ahead = ep.forecast(boat, 10, readings)["east"]


raw = np.transpose(list(readings.values()))


def error(positions):
    return np.sqrt(np.mean((positions - truth)[~np.isnan(raw)] ** 2))


print(f"In ten seconds it will be {ahead.mean[-1]:.1f} +- {ahead.variance[-1] ** 0.5:.1f} m east.")
print(f"Under the bridge, it was {smoothed.mean[155, 0]:.1f} +- {smoothed.variance[155, 0] ** 0.5:.1f} m east.")
print(f"Where there is a reading, its error in metres is {error(raw):.2f}.")
print(f"The live estimate's is {error(estimates):.2f}, and the smoothed one's is {error(smoothed.mean):.2f}")
