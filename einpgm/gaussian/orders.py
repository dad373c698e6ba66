"""An order for the covariance form: parents first, with few variables held at once."""

import graphlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from einpgm.gaussian.layouts import Group
from einpgm.model import Structure


class Visit(NamedTuple):
    node: int
    groups: list[int]  # to read off afterwards, since they are about to lose a member
    dropped: list[int]
    width: int  # variables held


def visits(
    parents: Mapping[int, Sequence[int]],
    past: Collection[int],
    kept: Collection[int],
    groups: Mapping[int, Group],
    in_turn: Sequence[int],
) -> list[Visit]:
    """The `past` variables are held at the start, and the `kept` ones at the end. Those `in_turn` keep their order."""
    order = _order({**parents, **{v: list({*parents[v], u}) for u, v in pairwise(in_turn)}}, past)
    place = dict.fromkeys(past, 0) | {v: k for k, v in enumerate(order)}
    last = dict(place)
    for together in *((v, *above) for v, above in parents.items()), *groups.values():
        end = max(map(place.__getitem__, together))
        last.update((v, max(last[v], end)) for v in together)
    last |= dict.fromkeys(kept, len(order) - 1)
    read, dropped = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for k, group in groups.items():
        read[min(map(last.__getitem__, group))].append(k)
    for v in last.keys() - set(kept):
        dropped[last[v]].append(v)
    found, width = [], len(past)
    for k, v in enumerate(order):
        found.append(Visit(v, read[k], dropped[k], width + 1))
        width += 1 - len(dropped[k])
    return found


@lru_cache(maxsize=8)
def ranks(structure: Structure, count: int) -> dict[int, int]:
    """Of the first `count` variables: in the order declared, as far as Gaussian parents come first."""
    sorter = graphlib.TopologicalSorter({v: [u for u in structure.regressors(v) if u < count] for v in range(count)})
    ready, found = list[int](), dict[int, int]()
    sorter.prepare()
    while sorter:
        for v in sorter.get_ready():
            heapq.heappush(ready, v)
        found[v := heapq.heappop(ready)] = len(found)
        sorter.done(v)
    return found


def _order(parents: Mapping[int, Sequence[int]], past: Collection[int]) -> list[int]:
    """Depth first along the edges, shallow branches first. A node that adds nothing to the width goes at once."""
    children = {v: list[int]() for v in (*past, *parents)}
    for v, above in parents.items():
        for u in above:
            children[u].append(v)
    height = dict[int, int]()
    for v in graphlib.TopologicalSorter(children).static_order():
        height[v] = 1 + max(map(height.__getitem__, children[v]), default=0)
    done, waiting = dict.fromkeys(past), Counter({v: len(below) for v, below in children.items()})
    lacking = {v: sum(u not in done for u in above) for v, above in parents.items()}
    goals = sorted(parents, key=lambda v: (height[v], -v))
    stack = list[int]()
    while goals or stack:
        stack = stack or [goals.pop()]
        if (v := stack[-1]) in done:
            stack.pop()
        elif lacking[v]:
            stack += sorted((u for u in parents[v] if u not in done), key=lambda u: -u)
        else:
            done[v] = None
            waiting.subtract(parents[v])
            goals += sorted(children[v], key=lambda u: (-height[u], -u))
            for u in children[v]:
                lacking[u] -= 1
            near = [*children[v], *(x for u in parents[v] if waiting[u] == 1 for x in children[u])]
            stack += (
                u
                for u in reversed(near)
                if not lacking[u] and (not children[u] or any(waiting[x] == 1 for x in parents[u]))
            )
    return [v for v in done if v in parents]
