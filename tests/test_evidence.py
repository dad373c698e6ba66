import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import einpgm as ep

ASIA = ep.example("asia")
CELLS = {"smoke": ["yes", None, "no", "no"], "xray": ["no", "yes", None, "yes"]}
CODES = [[0, 1], [-1, 0], [1, -1], [1, 0]]


def lone(states, name="x"):
    return ep.BayesianNetwork([ep.CPT(name, states, np.ones(len(states)) / len(states))])


def chunked_dictionaries(cells):
    halves = {name: [pa.array(half).dictionary_encode() for half in (c[:2], c[2:])] for name, c in cells.items()}
    return pa.table({name: pa.chunked_array(chunks) for name, chunks in halves.items()})


@pytest.mark.parametrize(
    "make",
    [
        dict,
        lambda cells: {name: np.array(column) for name, column in cells.items()},
        lambda cells: {name: pd.Series(column) for name, column in cells.items()},
        pd.DataFrame,
        lambda cells: pd.DataFrame(cells, dtype=object),
        lambda cells: pd.DataFrame(cells, dtype="string"),
        lambda cells: pd.DataFrame(cells, dtype="category"),
        lambda cells: pd.DataFrame(cells).astype(pd.CategoricalDtype(["unused", "yes", "no"])),
        lambda cells: chunked_dictionaries(cells).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame,
        lambda cells: pl.DataFrame(cells).cast(pl.Categorical),
        lambda cells: pl.DataFrame(cells).cast(pl.Enum(["no", "yes"])),
        pa.table,
        pa.record_batch,
        chunked_dictionaries,
    ],
)
def test_every_kind_of_table(make):
    codes = ep.encode(ASIA, make(CELLS))
    assert (codes.columns, codes.array.tolist()) == (("smoke", "xray"), CODES)
    assert ep.encode(ASIA, make({name: [None] * 4 for name in CELLS})).array.tolist() == [[-1, -1]] * 4


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_results_return_in_the_callers_kind(make):
    table = make({"id": [7, 8, 9, 10], **CELLS})
    result = ep.marginals(ASIA, table, targets=["tub", "lung"])
    frame = result.to_frame()
    assert type(frame) is type(table)
    assert result.unused == ("id",)
    assert list(result.to_columns()) == [
        "P(tub=yes)",
        "P(tub=no)",
        "P(lung=yes)",
        "P(lung=no)",
        "log_evidence",
    ]
    assert np.asarray(frame["P(lung=yes)"])[1] == pytest.approx(ep.query(ASIA, "lung", {"xray": "yes"})["yes"])
    assert ep.marginals(ASIA, table[:0])["lung"].shape == (0, 2)


def test_the_index_is_kept():
    table = pd.DataFrame(CELLS, index=["d", "a", "a", "b"])
    assert ep.query(ASIA, ["lung", "tub"], table).to_frame().index.equals(table.index)
    assert ep.log_evidence(ASIA, table.iloc[1]) == pytest.approx(ep.log_evidence(ASIA, table)[1])


@pytest.mark.parametrize(
    ("states", "cells", "expected"),
    [
        (["1", "0"], [1.0, 0, "1", "0.0", np.nan], [0, 1, 0, 1, -1]),
        ([1, 0], [0, "1", 1.0], [1, 0, 0]),
        (["TRUE", "FALSE"], [True, False, "true", " False "], [0, 1, 0, 1]),
        (
            ["None", "NA", "<5"],
            ["None", "NA", " NA", "<5", "N/A", "n/a", None, "*"],
            [0, 1, 1, 2, -1, -1, -1, -1],
        ),
        (["a", "A"], ["A", "a", " A"], [1, 0, 1]),
        (["0.1", "0.2"], np.float32([0.2, 0.1]), [1, 0]),
    ],
)
def test_labels_survive_a_data_frame_reader(states, cells, expected):
    assert ep.encode(lone(states), {"x": cells}).array[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("states", "value"), [(["ab", "AB"], "Ab"), (["1", "01"], 1), (["no", "yes"], 1), (["1", "0"], True)]
)
def test_a_label_is_never_guessed(states, value):
    with pytest.raises(ep.EvidenceError, match="not exactly one of its states"):
        ep.marginals(lone(states), {"x": value})


def test_missing_replaces_the_marks():
    assert ep.encode(ASIA, {"smoke": ["-", None, -99]}, missing=["-", -99]).array.tolist() == [[-1]] * 3
    with pytest.raises(ep.EvidenceError, match=r"'\?'"):
        ep.encode(ASIA, {"smoke": ["?"]}, missing="-")


def test_pandas_may_have_read_a_state_as_a_gap():
    net, text = lone(["None", "Mild"]), "x\nNone\nMild\n"
    with pytest.raises(ep.EvidenceError, match="keep_default_na=False"):
        ep.marginals(net, pd.read_csv(io.StringIO(text)))
    assert ep.encode(net, pd.read_csv(io.StringIO(text), keep_default_na=False)).array.tolist() == [[0], [1]]
    assert ep.encode(net, pd.read_csv(io.StringIO(text)), missing=[""]).array.tolist() == [[-1], [1]]
    declared = pd.DataFrame({"x": pd.Categorical([None, "Mild"], ["None", "Mild"])})
    assert ep.encode(net, declared).array.tolist() == [[-1], [1]]


def test_columns_match_loosely():
    codes = ep.encode(lone(["a", "b"], "heart_rate"), pd.DataFrame({0: [[1], [2]], "Heart Rate": ["b", "a"]}))
    assert (codes.columns, codes.array.tolist()) == (("heart_rate",), [[1], [0]])


@pytest.mark.parametrize(
    ("evidence", "options", "message"),
    [
        ({"smok": "yes"}, {}, "no variable 'smok'.*'smoke'"),
        ({"smoke": "maybe"}, {}, "'smoke' has 'maybe'.*'yes', 'no'"),
        ({"smoke": {"yes", "maybe"}}, {}, "'maybe'"),
        ({"smoke": ["yes", "no", "maybe"]}, {}, "row 2, the column 'smoke' has 'maybe'.*'yes', 'no'"),
        ({"smoke": ["yes"], "xray": ["yes", "no"]}, {}, "'xray' has 2 rows"),
        ({"smoke": [{"yes"}]}, {}, "one label"),
        ({"smoke": {"yes": 1, "no": 0}}, {}, "likelihoods="),
        ({"xray": ["yes"], "smoker": ["no"]}, {}, "'smoker'.*states of 'smoke'"),
        ({"id": [1]}, {}, "No column matches"),
        ({"Smoke": ["yes"], "SMOKE": ["no"]}, {}, "both match"),
        (pd.DataFrame([["yes", "no"]], columns=["smoke", "smoke"]), {}, "repeats a column"),
        (pl.DataFrame(CELLS).lazy(), {}, "collect"),
        (np.zeros((2, 2), int), {}, "einpgm.Codes"),
        (ep.Codes([[0], [2]], ["smoke"]), {}, "row 1, the column 'smoke' has the code 2.*'yes', 'no'"),
        (ep.Codes(np.append(np.zeros(9000, int), -2)[:, None], ["smoke"]), {}, "row 9000.*code -2"),
        (ep.Codes(np.uint8([[255]]), ["smoke"]), {}, "code 255"),
        (ep.Codes([0], ["smok"]), {}, "no variable 'smok'"),
        ({"lung": "yes"}, {"targets": "lung"}, "ignore="),
        ({"Lung": [None]}, {"targets": "lung"}, "ignore="),
        (None, {"likelihoods": {"xray": [1, -1]}}, "-1.0 for 'no'"),
        (None, {"log_likelihoods": {"xray": [[0, 0], [0, np.nan]]}}, "row 1"),
        (None, {"likelihoods": {"xray": [1, 1, 1]}}, "shape"),
        (CELLS, {"likelihoods": {"dysp": np.ones((3, 2))}}, "3 rows"),
    ],
)
def test_bad_evidence(evidence, options, message):
    with pytest.raises(ep.EvidenceError, match=message):
        ep.marginals(ASIA, evidence, **options)


def test_bad_codes():
    for array in [0.5], [[[[0]]]], [0, 1]:
        with pytest.raises(ep.EvidenceError):
            ep.Codes(array, ["smoke"])


def test_ignore_takes_columns_and_variables():
    expected = ep.query(ASIA, "lung", {"xray": "yes"}).values
    table = {"xray": ["yes"], "LUNG": ["no"], "smoker": ["no"]}
    for ignore in ["lung", "smoker"], ["LUNG", "smoker"]:
        np.testing.assert_allclose(ep.query(ASIA, "lung", table, ignore=ignore).values[0], expected)
    np.testing.assert_allclose(ep.query(ASIA, "lung", {"xray": "yes", "lung": "no"}, ignore="lung"), expected)


def test_a_single_state_holds_for_every_row():
    mixed = ep.log_evidence(ASIA, {"xray": ["yes", "no"], "smoke": "no", "tub": {"yes"}})
    full = ep.log_evidence(ASIA, {"xray": ["yes", "no"], "smoke": ["no"] * 2, "tub": ["yes"] * 2})
    np.testing.assert_allclose(mixed, full)


def test_labelled_likelihoods_are_read_by_label():
    expected = ep.log_evidence(ASIA, likelihoods={"xray": [0.8, 0.2]})
    weights = {"no": 0.2, "yes": 0.8}
    for given in weights, pd.Series(weights), pd.DataFrame([weights]):
        assert ep.log_evidence(ASIA, likelihoods={"xray": given}) == pytest.approx(expected)


def test_selecting_codes():
    codes = ep.encode(ASIA, CELLS)
    every = ep.log_evidence(ASIA, codes)
    assert ep.log_evidence(ASIA, codes[1]) == pytest.approx(every[1])
    np.testing.assert_allclose(ep.log_evidence(ASIA, codes[[3, 0]]), every[[3, 0]])


def test_many_states():
    net = lone([f"s{i}" for i in range(40_000)])
    assert ep.encode(net, {"x": ["s39999", None]}).array.tolist() == [[39_999], [-1]]


def test_long_columns_are_reported_in_their_order(monkeypatch):
    monkeypatch.setenv("EINPGM_THREADS", "3")
    asia, cells = ep.example("asia"), np.resize(["yes", "no"], 70_000).astype(object)
    table = {name: cells.copy() for name in ("xray", "dysp", "smoke")}
    table["xray"][-1], table["smoke"][0] = "late", "early"
    with pytest.raises(ep.EvidenceError, match="late"):
        ep.log_evidence(asia, table)
    result = ep.query(asia, "lung", table, unknown="missing")
    assert list(result.unknown.items()) == [("xray", {"late": 1}), ("smoke", {"early": 1})]
    np.testing.assert_allclose(result.values[0], ep.query(asia, "lung", {"xray": "yes", "dysp": "yes"}).values)
