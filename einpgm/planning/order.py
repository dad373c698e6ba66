"""Chooses the contraction order, through opt_einsum."""

import random
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

import opt_einsum
from opt_einsum import paths

from einpgm.errors import QueryError, TooLargeError
from einpgm.machine import without_collector
from einpgm.planning.elimination import HOPELESS, min_fill, tree_of
from einpgm.planning.regrouping import SECONDS_PER_TRY, regrouped
from einpgm.planning.tree import Einsum, Tree

# Search time is counted with these figures, never with a clock, so that a plan is reproducible.
_SECONDS_PER_EFFORT = 2.5e-7
_SECONDS_PER_OPERAND = 1.5e-5
_SECONDS_PER_PAIR = 5e-6
_SECONDS_PER_MOVE = 6e-8
_SECONDS_TO_LOAD_NUMBA = 0.5
_PRICE_OF_A_BATCH = 1e-6
_OUT_OF_REACH = 1e17  # a search gains a few thousand times at best, which leaves this cost too slow to run
_ENTRY_COST = 24  # the terms of a matrix product that take as long as storing one entry


class Race(paths.PathOptimizer):
    """Races elimination heuristics against opt_einsum's own search, then anneals the winner.

    `price` is the run time, in seconds, of one unit of cost. The search takes a share of what the best tree
    so far would take to run, so it is next to nothing for a small query. A `dense` tree is for one row at a time,
    where a large step is a matrix product, whose terms matter less than the size of its result.
    """

    def __init__(self, price: float, dense: bool = False) -> None:
        self.price, self.dense = price, dense

    def __call__(self, inputs: Any, output: Any, size_dict: Any, memory_limit: Any = None) -> Any:
        number = {label: i for i, label in enumerate(size_dict)}
        *operands, result = (frozenset(map(number.__getitem__, labels)) for labels in (*inputs, output))
        tree = self.search(Einsum(tuple(operands), result, tuple(size_dict.values())))
        return paths.ssa_to_linear(tree.pairs) or [(0,)]

    def load(self, tree: Tree) -> int:
        """What the search minimises. It equals the cost where a step has two terms for each entry."""
        weight = self._entry_cost(tree.einsum)
        return 2 * (tree.cost + weight * tree.entries) // (2 + weight)

    def budget(self, tree: Tree) -> float:
        if (load := self.load(tree)) > _OUT_OF_REACH:
            return 0
        longest = min(max(1.5, 3e-9 * load), 12)  # longer only where even one row is slow
        return min(0.25 * self.price * load, longest)

    def search(self, einsum: Einsum) -> Tree:
        best, each = _eliminate(einsum)
        if len(einsum.inputs) < 3:
            return best
        best, more = self._regroup(best, self.budget(best))
        spent, tries = each + more, 1
        while spent + each < min(self.budget(best), 0.3 + self.budget(best) / 5) and tries < 64:
            if tries == 2 and _pairs(best) * _SECONDS_PER_PAIR < self.budget(best) / 8:
                tree: Tree | None = _by_opt_einsum(einsum, "optimal" if len(einsum.inputs) < 7 else "greedy")
            else:
                order, _ = min_fill(einsum, weighted=tries % 2 == 1, seed=tries // 2)
                tree = None if order is None else tree_of(einsum, order)
            tree, more = self._regroup(tree, self.budget(best)) if tree else (best, 0)
            best, spent, tries = min(best, tree, key=self.load), spent + each + more, tries + 1
        # A large batch loads Numba in any case, for the tape.
        if self.budget(best) > (0.03 if self.price > _PRICE_OF_A_BATCH else _SECONDS_TO_LOAD_NUMBA):
            best = self._anneal(best, spent)
        return best

    def _entry_cost(self, einsum: Einsum) -> int:
        return _ENTRY_COST if self.dense and not einsum.maximised else 0  # a maximum has no BLAS

    def _regroup(self, tree: Tree, seconds: float) -> tuple[Tree, float]:
        """A tree that is no worse, and the time that it took. Sums and maxima cannot trade places."""
        einsum, setup = tree.einsum, len(tree.pairs) * _SECONDS_PER_OPERAND / 2
        is_mixed = einsum.maximised and not all(legs <= einsum.maximised for legs in einsum.inputs)
        if not self.dense or is_mixed or seconds < setup / 4 + SECONDS_PER_TRY or tree.cost > _OUT_OF_REACH:
            return tree, 0
        tree, tries = regrouped(tree, self._entry_cost(einsum), int(seconds / SECONDS_PER_TRY))
        return tree, setup + tries * SECONDS_PER_TRY

    def _anneal(self, best: Tree, spent: float) -> Tree:
        """Runs of growing length, by turns from cold, which polishes, and from hot, which starts afresh."""
        from einpgm.planning.annealing import anneal

        sweep = len(best.pairs) * _SECONDS_PER_MOVE
        for run in range(24):
            sweeps = min(500 << run // 2, 16_000, int((self.budget(best) - spent) / sweep))
            if sweeps < 100:
                break
            tree, more = self._regroup(anneal(best, sweeps, (0.15, 0.5)[run % 2], run), self.budget(best))
            best = min(best, tree, key=self.load)
            spent += sweeps * sweep + len(best.pairs) * _SECONDS_PER_OPERAND + more
        return best


def choose_tree(einsum: Einsum, order: Any, race: Race) -> Tree:
    """The tree for `order`: None, a tuple of variables to eliminate first, or an opt_einsum optimiser."""
    if order is None:
        return race.search(einsum)
    if isinstance(order, tuple):
        summed = {v for legs in einsum.inputs for v in legs} - einsum.maximised
        if not summed.issubset(takewhile(lambda v: v not in einsum.maximised, order)) and einsum.maximised & set(order):
            raise QueryError("For marginal MAP, order= must list every variable that is summed before any target.")
        return _eliminate(einsum, order)[0]
    state = random.getstate()  # the random optimisers reseed the global generator
    try:
        return _by_opt_einsum(einsum, order)
    finally:
        random.setstate(state)


def _pairs(tree: Tree) -> int:
    """Of tables that share a variable, which opt_einsum's greedy search goes through."""
    return sum(count**2 for count in Tree(tree.einsum).holders.values())


@lru_cache(maxsize=2)  # a rough cost is often followed by a search
@without_collector()
def _eliminate(einsum: Einsum, first: Sequence[int] = ()) -> tuple[Tree, float]:
    order, effort = min_fill(einsum, first=first)
    if order is None:
        raise TooLargeError(
            f"This query needs a table over more than {HOPELESS} variables, which is over 2^{HOPELESS} entries."
            " Observe more variables, ask for fewer targets, or use an approximate method."
        )
    return tree_of(einsum, order), effort * _SECONDS_PER_EFFORT + len(einsum.inputs) * _SECONDS_PER_OPERAND


def _by_opt_einsum(einsum: Einsum, optimiser: Any) -> Tree:
    if len(einsum.inputs) < 2:
        return Tree(einsum)

    def symbols(legs: Iterable[int]) -> frozenset[str]:
        return frozenset(map(opt_einsum.get_symbol, legs))

    sizes = {opt_einsum.get_symbol(v): einsum.sizes[v] for legs in einsum.inputs for v in legs}
    try:
        search = paths.get_path_fn(optimiser) if isinstance(optimiser, str) else optimiser
        path = search([symbols(legs) for legs in einsum.inputs], symbols(einsum.output), sizes, None)
    except (KeyError, ValueError) as error:
        raise QueryError(f"opt_einsum could not search with order={optimiser!r}: {error}") from error
    tree, live = Tree(einsum), list(range(len(einsum.inputs)))
    for positions in path:
        node, *others = (live.pop(i) for i in sorted(positions, reverse=True))
        for other in others:
            node = tree.join(node, other)
        live.append(node)
    while len(live) > 1:
        live.append(tree.join(live.pop(), live.pop()))
    return tree
