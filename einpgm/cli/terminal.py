"""One case's answer as a table for a person to read."""

from collections.abc import Sequence

from einpgm.arrays import Array
from einpgm.queries import Assignment, Marginals, Moments
from einpgm.text import table_text
lazy from einpgm.decisions import ExpectedUtility, Solution

_BAR_WIDTH = 20


def marginals_text(result: Marginals, summaries: Sequence[str]) -> str:
    lines = [
        [_shown(name) * (k == 0), _shown(state), _probability(p), "#" * round(p * _BAR_WIDTH)]
        for name, part in result.items()
        if not isinstance(part, Moments)
        for k, (state, p) in enumerate(zip(part.states[name], part.values.tolist()))
    ]
    text = table_text(["variable", "state", "P", ""], lines) + "\n\n" if lines else ""
    extra = [(name, x) for name, x in result.to_columns(summaries).items() if not name.startswith("P(")]
    rows = [[_shown(name), _shown(x[0]) if x.dtype == object else x[0]] for name, x in extra]
    return f"{text}{table_text(['', ''], rows)}\n"


def assignment_text(result: Assignment) -> str:
    text = table_text(["variable", "state"], [[_shown(name), _shown(state)] for name, state in result.items()])
    return f"{text}\n\n{total_text('log_score', result.log_score)}"


def options_text(result: ExpectedUtility) -> str:
    [(name, options)], best = result.states.items(), result.best
    lines = [[_shown(x), value, "best" * (x == best)] for x, value in zip(options, result.values.tolist())]
    return table_text([_shown(name), "expected utility", ""], lines) + "\n"


def solution_text(solution: Solution) -> str:
    parts = [
        f"expected_utility  {float(solution.expected_utility):.10g}{'' if solution.optimal else '  (a local optimum)'}"
    ]
    for policy in solution.policies.values():
        lines = [list(map(_shown, line)) for line in policy._lines()]
        parts.append(table_text(list(map(_shown, [*policy.parents, policy.name])), lines))
    return "\n\n".join(parts) + "\n"


def total_text(name: str, value: Array) -> str:
    return f"{name}  {float(value):.6g}\n"


def _probability(p: float) -> str:
    """Only what is impossible or certain looks so."""
    if p in (0, 1):
        return f"{p:.0f}"
    return f"{p:.1e}" if p < 1e-4 else ">0.9999" if 0.9999 < p < 1 - 1e-14 else f"{p:.4f}"


def _shown(label: object) -> str:
    """A model file's text must not steer the terminal."""
    return text if (text := str(label)).isprintable() else repr(text)
