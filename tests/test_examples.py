"""The examples and every Python snippet of the manual run, and give what they should."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

from einpgm.planning import search
from einpgm.queries import compiling, verbs

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "needs", "low", "high"),
    [
        ("score_rows", "pandas", -1.3, -1.27),
        ("raw_table", "pandas", 0.75, 0.9),
        ("land_use", "xarray", 0.3, 0.7),
        ("fault_tree", "numpy", 0.005856, 0.005858),
        ("coupled_chains", "numpy", 0.8, 1),
        ("train_tables", "optax", 0, 0.05),
        ("digit_sums", "sklearn", 0.9, 1),
        ("crf_tagger", "torch", 0.95, 1.001),
        ("long_addition", "optax", 0.95, 1.001),
        ("parity_decoder", "numpy", 0.97, 1),
        ("bayesian_tables", "numpyro", 0.53, 0.67),
    ],
)
def test_examples(name, needs, low, high, capsys):
    pytest.importorskip(needs)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert low < float(capsys.readouterr().out.split()[-1]) < high


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_manual(page, tmp_path, monkeypatch):
    """A page's snippets share one namespace. Each `expression  # 0.12` must have that value, so rounded."""
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    for link in re.findall(r"\]\(([^):#]+)[)#]", text):
        assert (page.parent / link).exists()
    for snippet in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if "import torch" in snippet:
            pytest.importorskip("torch")
        exec(snippet, names)
        for expression, shown, decimals in re.findall(r"^(\S.*?)  # (-?\d+\.(\d+))$", snippet, re.MULTILINE):
            assert round(float(eval(expression, names)), len(decimals)) == float(shown)


def test_the_reference_page_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "reference.py"))
    assert script["text"]() == script["PAGE"].read_text(), "Run: python docs/reference.py"


@pytest.mark.parametrize("module", [verbs, compiling, search])
def test_docstrings(module):
    assert doctest.testmod(module).failed == 0
