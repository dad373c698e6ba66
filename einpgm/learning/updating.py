"""Adding cases to those that a model has seen."""

from typing import Any

from einpgm.errors import ModelError, QueryError
from einpgm.labels.names import names_in
from einpgm.learning.fitting import fit
from einpgm.learning.priors import experience_of
from einpgm.model import BayesianNetwork, DynamicNetwork, Model
from einpgm.queries.request import check_discrete


def update[M: Model](model: M, table: Any, experience: Any = None, **options: Any) -> M:
    """A new model that has seen these rows too. For complete rows, fit(A) and then update(B) is fit(A and B).

    Rows with gaps add their expected counts, by EM. A table with no counts and no experience stays as it is.

    experience: how many cases each row of a table is worth, in place of any counts that it has. One number, or a dict
        by variable of a number or of one for each combination of parents.
    options: those of `fit`, such as `weights=`, `fixed=` and `missing=`.
    """
    if not isinstance(model, BayesianNetwork | DynamicNetwork):
        raise ModelError(f"update needs a Bayesian or dynamic network; got {type(model).__name__}.")
    check_discrete(model, "update adds to counts, so it")
    if wrong := sorted(options.keys() & {"prior", "sample_size"}):
        raise QueryError(f"update takes no {wrong[0]}=, since the model's counts are the prior. See experience=.")
    known = experience_of(model, experience)
    learning = {owner for owner, counts in zip(model._owners, known.counts) if counts is not None}
    if not learning:
        raise ModelError("This model has no counts. Say how many cases each row of its tables is worth: experience=10.")
    fixed = [*names_in(options.pop("fixed", ())), *(name for name in model.variables if name not in learning)]
    return fit(model, table, known, fixed=fixed, **options)
