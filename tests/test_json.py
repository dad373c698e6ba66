"""einpgm's own format loses nothing, and refuses what it cannot read."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import THOROUGH, close, random_model
from test_gates import random_gates

import einpgm as ep
from einpgm.cli import main

STORED = Path(__file__).parent / "stored" / "version-1.json"
LABELS = [True, 0, 2.0, -0.5, 10**30, np.inf, "", " 1", "inf", 'a"\\\n', "\ud800", "très", "None"]


def decorated(rng, model):
    """With edges for some variables, and counts for some tables."""
    edges = {}
    for name, states in model.states.items():
        if rng.random() < 0.4:
            cuts = np.sort(rng.normal(size=len(states) + 1))
            cuts[0] = rng.choice([cuts[0], -np.inf])
            values = rng.normal(size=len(states)) if rng.random() < 0.5 else None
            edges[name] = ep.Intervals(cuts[:: rng.choice([1, -1])], None, str(rng.choice(["left", "right"])), values)
    model = model.with_intervals(edges)
    if isinstance(model, ep.MarkovNetwork):
        return model
    return model._with_counts(9 * rng.random(x.shape) if x.size and rng.random() < 0.6 else None for x in model._tables)


def any_model(seed):
    rng, kind = np.random.default_rng(seed), seed % 4
    if kind == 0:
        return decorated(rng, random_model(rng, markov=True, spread=100))
    net = random_model(rng, spread=30) if kind == 1 else random_gates(rng)[0]
    odd = ep.CPT("odd \U0001f600", [LABELS[k] for k in rng.permutation(len(LABELS))[:5]], rng.dirichlet(np.ones(5)))
    cpts, titles = [odd, *net.cpts.values()], {odd.name: 'An "odd"\none'}
    if kind < 3:
        return decorated(rng, ep.BayesianNetwork(cpts, titles))
    later = [ep.CPT(odd.name, odd.states, rng.dirichlet(np.ones(5), 5), ep.previous(odd.name)), *cpts[1:]]
    later[-2] = ep.Parity("g2", net.states["g2"], {ep.previous("g2"): "yes", "g1": "no"}, descending=False)
    dbn = ep.DynamicNetwork(cpts, later, titles).with_tables(initial={"x0": net.tables["x0"]})  # equal, but apart
    return decorated(rng, dbn)


def bits(model):
    arrays = [None if x is None else (x.shape, x.tobytes()) for x in (*model._tables, *model._counts)]
    return type(model), model._skeleton, repr(dict(model.states)), arrays


@pytest.mark.parametrize("seed", range(80))
def test_round_trips_keep_every_bit(seed, tmp_path):
    model, path = any_model(seed), tmp_path / ("m.json" if seed % 3 else "m.JSON.gz")
    ep.write(model, path)
    assert bits(ep.read(path)) == bits(model) == bits(pickle.loads(pickle.dumps(model)))
    if seed % 3:
        json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)


def test_a_stored_file_of_version_1(tmp_path, capsys):
    dbn = ep.read(STORED)
    assert dbn.intervals == {"heat": ep.Intervals([-np.inf, 40, np.inf], ["cool", "hot"], "right", [20, 60])}
    assert dbn.display_names == {"heat": "Temperature, °C"}
    assert repr([dbn.states[name] for name in ("worn", "odd", "total")]) == "[(False, True), (0, 1), (0.0, 1.0, inf)]"
    assert dbn.counts["worn"].tolist() == [[8, 0], [0, 3]]
    assert dbn.initial.counts["worn"] is None
    close(ep.query(dbn.initial, "trip")["yes"], 0.1 * 0.25)
    close(ep.query(dbn.initial, "odd")[1], 0.1 * 0.75 + 0.9 * 0.25)
    close(ep.query(dbn.initial, "total").values, [0.9 * 0.75, 0.3, 0.025])
    close(ep.query(dbn.initial, "noise")["loud"], 1 - 0.99 * (1 - 0.1 * 0.5))
    close(ep.query(dbn.unroll(2), "worn[1]")[True], 0.1 + 0.9 * 0.2)
    assert main(["convert", str(STORED), str(tmp_path / "again.json")]) == 0
    assert bits(ep.read(tmp_path / "again.json")) == bits(dbn)
    assert main(["marginals", str(STORED)]) == 1
    assert "dynamic network" in capsys.readouterr().err


def mutated(rng, value):
    """With one part replaced, removed or repeated."""
    if not isinstance(value, list | dict) or not value or rng.random() < 0.08:
        others = [None, True, -1, 0, 1, 2, 1e308, 10**400, np.nan, "", "inf", "x0", "worn", "table", [], [[]], [0], {}]
        return others[rng.integers(len(others))]
    key = list(value if isinstance(value, dict) else range(len(value)))[rng.integers(len(value))]
    value, action = value.copy(), rng.random()
    if action < 0.1:
        del value[key]
    elif action < 0.2 and isinstance(value, list):
        value.insert(rng.integers(len(value)), value[key])
    else:
        value[key] = mutated(rng, value[key])
    return value


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_file_is_a_format_error_or_a_sound_model(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "m.json"
    ep.write(any_model(seed) if seed < 6 else ep.read(STORED), path)
    text, refused, tries = path.read_bytes(), 0, 4000 if THOROUGH else 150
    for _ in range(tries):
        at = rng.integers(len(text))
        spliced = text[:at] + rng.bytes(rng.integers(2)) + text[at + rng.integers(1, 4) :]
        path.write_bytes(spliced if rng.random() < 0.2 else json.dumps(mutated(rng, json.loads(text))).encode())
        try:
            model = ep.read(path)
        except ep.FormatError as error:
            refused += str(error).startswith(str(path))
            continue
        ep.write(model, path)
        assert bits(ep.read(path)) == bits(model)
    assert refused > tries / 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2.*Upgrade"),
        ('"format": "einpgm", ', "", "not a model of einpgm's"),
        ('"at_least"', '"gamma"', r"nodes\[2\] \('trip'\) has the type 'gamma'"),
        ('"display_name"', '"title"', "does not know there: 'title'"),
        ('"k": 2', '"k": 2, "k": 1', "'k' is given twice"),
        ('"k": 2', '"k": 2,,', "line 13: bad JSON"),
        ("[0.9, 0.1]", '[0.9, "0.1"]', "needs a number"),
        ("[0.9, 0.1]", "[0.9, 0.9]", "'worn' sums to 1.8"),
        ("[0.9, 0.1]", "[" * 100_000, "nested too deeply"),
        ("[0.9, 0.1]", "[]," * 5_000_000, "limit of 4,194,304 lists"),
    ],
    ids=range(10),
)
def test_errors_name_the_cause(old, new, message, tmp_path):
    (path := tmp_path / "m.json").write_text(STORED.read_text("utf-8").replace(old, new, 1), "utf-8")
    with pytest.raises(ep.FormatError, match=message):
        ep.read(path)


def test_other_formats_refuse_what_they_would_lose(tmp_path):
    parts = [ep.CPT(f"x{i}", [0, 1], [0.5, 0.5]) for i in range(40)]
    gated = ep.BayesianNetwork([*parts, ep.Parity("odd", [0, 1], {part.name: 1 for part in parts})])
    edged = ep.BayesianNetwork([ep.CPT("0", ep.Intervals([0, 1, 2], [0, 1]), [0.5, 0.5])])
    for model, name in (ep.read(STORED), "m.bif"), (gated, "m.net"), (edged, "m.uai"):
        with pytest.raises(ep.FormatError, match=r"\.json"):
            ep.write(model, tmp_path / name)
    assert not list(tmp_path.iterdir())
