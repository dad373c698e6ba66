"""einpgm's own search for a contraction order, as an opt_einsum optimiser."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

from opt_einsum.paths import PathOptimizer

from einpgm import costs, loading
from einpgm.errors import TooLargeError
from einpgm.planning.elimination import HOPELESS, min_fill, tree_of
from einpgm.planning.paths import Path, tree_by
from einpgm.planning.regrouping import regrouped
from einpgm.planning.tree import Einsum, Tree

_PRICE_OF_A_BATCH = 1e-7
# A search gains a few thousand times at best, and most of that soon. For loads above these, its most seconds:
_PATIENCE = (1e17, 0.0), (1e14, 0.5), (3e12, costs.LONG_SEARCH), (0, 12.0)
_SHORT_SEARCH = 0.04  # seconds
_ENTRY_COST = 24  # the terms of a matrix product that take as long as storing one entry


@dataclass(frozen=True)
class OrderSearch(PathOptimizer):
    """Races elimination heuristics against opt_einsum's greedy search, then improves the winner.

    `price` is the run time, in seconds, of one term of the contraction over all its uses. The search takes about a
    quarter of what its best order so far would take to run, counted by a model and not by a clock.
    `dense` steps are matrix products, whose terms matter less than the size of their results.
    The indices in `first` are eliminated first, in order, and then nothing is searched for.
    Those in each of `stages` are eliminated after all the others, and after those of the stage before.

    >>> import numpy as np, opt_einsum, einpgm as ep
    >>> float(opt_einsum.contract("ij,jk,ki->", *np.ones((3, 2, 2)), optimize=ep.OrderSearch()))
    8.0
    """

    price: float = 2e-9
    _: KW_ONLY
    dense: bool = True
    first: tuple[Hashable, ...] | None = None
    stages: tuple[frozenset[Hashable], ...] = ()

    def __call__(
        self,
        inputs: Sequence[Iterable[Hashable]],
        output: Iterable[Hashable],
        size_dict: Mapping[str, int],
        memory_limit: int | None = None,
    ) -> Path:
        number = {label: i for i, label in enumerate(size_dict)}.__getitem__
        operands, stages, (result,) = (
            tuple([frozenset(map(number, labels)) for labels in part])  # type: ignore[arg-type]
            for part in (inputs, self.stages, [output])
        )
        einsum = Einsum(operands, result, tuple(size_dict.values()), stages)
        if self.first is not None:
            return Path(_eliminate(einsum, tuple(map(number, self.first)))[0])  # type: ignore[arg-type]
        return Path(self._search(einsum))

    def _load(self, tree: Tree) -> int:
        """What the search minimises. It equals the cost where a step has two terms for each entry."""
        weight = self._entry_cost(tree.einsum)
        return 2 * (tree.cost + weight * tree.entries) // (2 + weight)

    def _budget(self, tree: Tree) -> float:
        load = min(self._load(tree), 1e30)
        patience = next(seconds for least, seconds in _PATIENCE if load >= least)
        return min(
            0.25 * self.price * load, max(costs.LONG_SEARCH, 3e-9 * load), patience
        )  # longer where one row is slow

    def _search(self, einsum: Einsum) -> Tree:
        best, each = _eliminate(einsum)
        if len(einsum.inputs) < 3:
            return best
        best, more = self._regroup(best, self._budget(best))
        spent, tries = each + more, 1
        while spent + each < self._racing(best) and tries < 64:
            if tries == 2 and _pairs(best) * costs.PER_GREEDY_PAIR < self._budget(best) / 8:
                tree: Tree | None = tree_by(einsum, "optimal" if len(einsum.inputs) < 7 else "greedy")
            else:
                order, _ = min_fill(einsum, weighted=tries % 2 == 1, seed=tries // 2)
                tree = None if order is None else tree_of(einsum, order)
            tree, more = self._regroup(tree, self._budget(best)) if tree else (best, 0)
            best, spent, tries = min(best, tree, key=self._load), spent + each + more, tries + 1
        return self._anneal(best, spent) if self.anneals(best) and loading.numba_works() else best

    def _racing(self, tree: Tree) -> float:
        """The part of the budget that goes on heuristics. Annealing gains more in the same time."""
        budget = self._budget(tree)
        return budget / 5 + min(0.3, budget / 5) if self.anneals(tree) else budget

    def anneals(self, tree: Tree) -> bool:
        """Whether the search loads compiled code for that. A large batch would load it in any case, for the tape."""
        return self._budget(tree) > (_SHORT_SEARCH if self.price > _PRICE_OF_A_BATCH else costs.LOADING_LLVM)

    def _entry_cost(self, einsum: Einsum) -> int:
        return _ENTRY_COST if self.dense and not any(einsum.stages) else 0  # a maximum has no BLAS

    def _regroup(self, tree: Tree, seconds: float) -> tuple[Tree, float]:
        """A tree that is no worse, and the time that it took. It cannot keep stages apart."""
        setup = len(tree.pairs) * costs.PER_OPERAND_SEARCHED / 2
        if not self.dense or seconds < setup / 4 + costs.PER_REGROUPING or not self._budget(tree):
            return tree, 0
        if tree.ranks and len({tree.ranks.get(v, 0) for v in tree.holders}) > 1:
            return tree, 0
        tree, tries = regrouped(tree, self._entry_cost(tree.einsum), int(seconds / costs.PER_REGROUPING))
        return tree, setup + tries * costs.PER_REGROUPING

    def _anneal(self, best: Tree, spent: float) -> Tree:
        """Runs of growing length, by turns from cold, which refines, and from hot, which starts afresh."""
        anneal = loading.load("einpgm.planning.annealing").anneal
        sweep = len(best.pairs) * costs.PER_ANNEALING_MOVE
        loads = [math.inf] * 2
        for run in range(24):
            sweeps = min(500 << run // 2, 16_000, int((self._budget(best) - spent) / sweep))
            loads.append(load := self._load(best))
            if sweeps < 100 or (load > 0.98 * loads[-3] and spent > 0.1 * self.price * load):  # it has stalled
                break
            tree, more = self._regroup(anneal(best, sweeps, (0.15, 0.5)[run % 2], run), self._budget(best))
            best = min(best, tree, key=self._load)
            spent += sweeps * sweep + len(best.pairs) * costs.PER_OPERAND_SEARCHED + more
        return best


def _pairs(tree: Tree) -> int:
    """Of tables that share a variable, which opt_einsum's greedy search goes through."""
    return sum(count**2 for count in Tree(tree.einsum).holders.values())


@lru_cache(maxsize=2)  # a rough cost is often followed by a search
def _eliminate(einsum: Einsum, first: Sequence[int] = ()) -> tuple[Tree, float]:
    order, effort = min_fill(einsum, first=first)
    if order is None:
        raise TooLargeError(
            f"This query needs a table over more than {HOPELESS} variables, which is over 2^{HOPELESS} entries."
            " Observe more variables, ask for fewer targets, or use einpgm.approximate."
        )
    seconds = effort * costs.PER_ELIMINATION_EFFORT + len(einsum.inputs) * costs.PER_OPERAND_SEARCHED
    return tree_of(einsum, order), seconds
