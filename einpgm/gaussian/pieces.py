"""A long sequence as overlapping pieces, so that it fills the lanes and the threads.

Most filters forget where they started. So each piece starts early and ends late, and where two pieces meet, their
messages must agree to rounding. Then, from the true ends inwards, all are right. If not, the sequence runs whole.
"""

from collections.abc import Sequence

import numpy as np

from einpgm.errors import QueryError
from einpgm.gaussian.engine import programs
from einpgm.gaussian.engine.programs import LANES, Call
from einpgm.gaussian.layouts import Group

STEPS, OVERLAP = 2048, 320
_AGREEMENT = 1e-10  # in deviations along the narrowest direction


def are_worthwhile(lengths: np.ndarray) -> bool:
    return len(lengths) < LANES // 2 and lengths.sum() >= 4 * STEPS * len(lengths) > 0


def run(
    call: Call, keys: Sequence[Group], shared: np.ndarray, columns: Sequence[np.ndarray], by_step: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray] | None:
    """As `programs.run`, for a program that also reads where each piece's own steps start and end, and writes the
    messages there, whose entries are these `keys`. None if the pieces do not agree.
    """
    assert call.lengths is not None
    owners, starts = np.transpose([(k, t) for k, steps in enumerate(call.lengths) for t in range(0, steps, STEPS)])
    firsts = np.maximum(starts - OVERLAP, 0)
    lengths = np.minimum(starts + STEPS + OVERLAP, call.lengths[owners]) - firsts
    steps = np.arange(lengths.sum()) + (firsts - (np.cumsum(lengths) - lengths)).repeat(lengths)
    rows, own = steps + (np.cumsum(call.lengths) - call.lengths)[owners].repeat(lengths), steps - starts.repeat(lengths)
    given = [x[owners] for x in columns], [*(x[rows] for x in by_step), own == 0, own == STEPS]
    try:
        ends, outputs = programs.run(call._replace(cases=len(lengths), lengths=lengths), shared, *given)
    except QueryError:  # which a false start may be to blame for
        return None
    # By the way that they go, the start or the end, the key and the piece.
    messages, later = ends[-4 * len(keys) :].reshape(2, 2, len(keys), -1), np.flatnonzero(starts)
    if not _agree(keys, messages[:, 0][..., later], messages[:, 1][..., later - 1]):
        return None
    return ends[:, np.diff(owners, append=-1) != 0], outputs.compress((own >= 0) & (own < STEPS), 1)


@np.errstate(all="ignore")
def _agree(keys: Sequence[Group], ours: np.ndarray, theirs: np.ndarray) -> bool:
    place = {key[0]: k for k, key in enumerate(key for key in keys if len(key) == 1)}
    deviations = {key[0]: np.sqrt(x) for key, x in zip(keys, ours[0]) if key[1:] == key[:1]}
    scales = np.array([np.prod([deviations[v] for v in key], 0) for key in keys])
    correlations, is_mean = np.zeros((ours.shape[-1], len(place), len(place))), np.array([len(x) == 1 for x in keys])
    for key, x in zip(keys, scaled := ours[0] / scales):
        if len(key) == 2:
            correlations[:, place[key[1]], place[key[0]]] = x  # the lower triangle is all that is read
    if not np.isfinite(scaled).all():
        return False
    narrowest = np.linalg.eigvalsh(correlations)[:, 0]
    # A mean that is many deviations from zero is rounded more coarsely.
    allowed = _AGREEMENT * narrowest * np.where(is_mean[:, None], 1 + np.abs(scaled[is_mean]).max(0) / 100, 1)
    return bool(narrowest.min() > 1e-4 and (np.abs(ours - theirs) * [1 / scales, scales] <= allowed).all())
