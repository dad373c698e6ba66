"""Repeated rows are answered once, and each gets the answer that it would get alone."""

import numpy as np
import pytest
from support import close, leaf_codes

import einpgm as ep
from einpgm.runtime import repeats, running

ALARM = ep.example("alarm")


@pytest.fixture
def rows_run(monkeypatch):
    rows, run = [], running._of_each_row
    monkeypatch.setattr(running, "_row_seconds", lambda _: 2e-6)
    monkeypatch.setattr(running, "_of_each_row", lambda request: rows.append(request.rows) or run(request))
    monkeypatch.setattr(repeats, "_CHUNK", 300)
    return rows


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [1, 40])
def test_answers_follow_their_rows(count, order, rows_run):
    few, places = leaf_codes(ALARM, count), np.random.default_rng(0).integers(count, size=1000)
    many = ep.Codes(np.asarray(few.array[places], order=order), few.columns)
    soft = {"log_likelihoods": {"HYPOVOLEMIA": [0, -900]}}
    found, expected = ep.marginals(ALARM, many, **soft), ep.marginals(ALARM, few, **soft)
    assert rows_run == [count, count]
    close(found.stacked, expected.stacked[places])
    close(found.log_evidence, expected.log_evidence[places])
    close(found["HYPOVOLEMIA"].log_values, expected["HYPOVOLEMIA"].log_values[places])
    close(ep.map_query(ALARM, many).log_score, ep.map_query(ALARM, few).log_score[places])


def test_impossible_rows_keep_their_positions(rows_run):
    rows = {"lung": ["yes", "no", "yes"] * 100, "either": ["no", "no", "yes"] * 100}
    with pytest.warns(ep.ImpossibleEvidenceWarning):
        assert ep.marginals(ep.example("asia"), rows).impossible.tolist() == list(range(0, 300, 3))
    assert rows_run == [3]


def test_rows_that_differ_in_their_weights_or_draws_are_not_merged(rows_run):
    rows, weights = {"CVP": ["LOW"] * 200}, np.random.default_rng(0).random((200, 2))
    assert len(set(ep.log_evidence(ALARM, rows, likelihoods={"HYPOVOLEMIA": weights}))) == 200
    assert len(np.unique(ep.sample(ALARM, 1, rows, seed=0).codes[:, 0], axis=0)) > 100
    assert rows_run == [200, 200]
