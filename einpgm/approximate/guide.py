"""Particles that grow one variable at a time, with the mini-buckets' messages to look ahead.

They start as draws from the relaxed model. Each split variable that they reach joins its clones again, which changes
their weights, and may kill some. So they get past hard zeros and rare evidence, where tempering does nothing.
"""

import math

import numpy as np

from einpgm.approximate.messages import Messages
from einpgm.approximate.particles import Population, Sweep, resampled


class Guide:
    def __init__(self, messages: Messages, sharpness: float = 1) -> None:
        """The particles follow the product raised to the power `sharpness`."""
        product, minis, order = messages.product, messages.minis, _depth_first(messages)
        chances = [np.exp(sharpness * np.moveaxis(x, 0, -1)) for x in messages.conditionals()]
        self.product, self.level = product, sharpness * messages.value
        self.loose = len(messages.loose)  # the steps that can change weights
        self.sweep = Sweep.of(
            [(minis[bucket[0]].scope[0], 0, [(minis[r].scope[1:], chances[r]) for r in bucket]) for bucket in order]
        )
        self.last_read = np.full(len(order), -1)  # by one of the loose steps
        for s, bucket in enumerate(order[: self.loose]):
            self.last_read[[v for r in bucket for v in minis[r].scope]] = s

    def population(self, count: int, rng: np.random.Generator, kept: int) -> Population:
        """Grow `count` particles through the loose steps, and finish `kept` of them."""
        variables = self.sweep.steps[:, 0]
        particles, weights = np.zeros((len(variables), count), self.product.dtype), np.ones(count)
        done, log_partition, live = 0, self.level, variables[:0]
        history: list[tuple[np.ndarray, np.ndarray]] = []  # the variables left behind at each resampling; the parents
        while done < self.loose:
            start, done = done, done + self.sweep.part(done, self.loose).run(particles, rng, weights)
            if not (mean := weights.mean()):
                return Population(-math.inf, particles[:, :0])
            log_partition += math.log(mean)
            parents = resampled(weights, count if done < self.loose else kept, rng).astype(np.int32)
            live = np.concatenate([live, variables[start:done]])
            is_needed = self.last_read[live] >= done
            history.append((live[~is_needed], parents))
            live, weights[:] = live[is_needed], 1
            if len(live):
                particles[live] = particles[live].take(parents, 1)
        finished, line = np.zeros((len(variables), kept), self.product.dtype), np.arange(kept)
        for left, parents in reversed(history):
            line = parents[line]
            finished[left] = particles[left].take(line, 1)
        self.sweep.part(self.loose).run(finished, rng)
        return Population(log_partition, finished)


def _depth_first(messages: Messages) -> list[list[int]]:
    """The buckets, each after those of the variables that it reads, and the loose ones first.

    Finishing one branch before the next keeps few errors of the messages open at a time.
    """
    buckets = {messages.minis[bucket[0]].scope[0]: bucket for bucket in messages.buckets}
    unmet = {v: {u for r in bucket for u in messages.minis[r].scope[1:]} for v, bucket in buckets.items()}
    readers: dict[int, list[int]] = {v: [] for v in buckets}
    for v, read in unmet.items():
        for u in read:
            readers[u].append(v)
    ready, order = [v for v in buckets if not unmet[v]], []
    while ready:
        order.append(buckets[u := ready.pop()])
        for v in readers[u]:
            unmet[v].remove(u)
            if not unmet[v]:
                ready.append(v)
    return sorted(order, key=lambda bucket: not messages.is_loose[bucket[0]])
