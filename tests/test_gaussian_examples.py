"""The examples with Gaussian nodes run, and give what they should."""

import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize(("name", "low", "high"), [("tracking", 0.5, 1.5), ("waste_incinerator", 4.107, 4.109)])
def test_examples(name, low, high, capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    assert low < float(capsys.readouterr().out.split()[-1]) < high
