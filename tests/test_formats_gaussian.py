"""Gaussian nodes in files, in pictures and on the command line."""

import json
import re

import numpy as np
import pytest
from support import close, shared

import einpgm as ep

NET = """net {}
node sex { states = ("f" "m"); }
continuous node height { label = "Height"; }
continuous node E2 {}
potential (sex) { data = (.5 .5); }
potential (height) { data = normal (1.7E2, 49); }
potential (E2 | height sex) {
  data = (normal (-60+0.7*height, 30) normal (- height * -.8 + -70, 4e1)); }
"""
BODY = ep.BayesianNetwork(
    [
        ep.CPT("sex", ["f", "m"], [0.5, 0.5]),
        ep.Gaussian("height", 170, 49),
        ep.Gaussian("E2", [-60, -70], [30, 40], {"height": [0.7, 0.8]}, ["sex"]),
    ],
    {"height": "Height"},
)


def read(text, path):
    path.write_text(text)
    return ep.read(path)


def test_hugins_continuous_nodes(tmp_path):
    assert read(NET, tmp_path / "m.net") == BODY


def test_the_waste_incinerator_has_the_published_numbers():
    net = ep.read(shared("formats/net/hugin_waste_incinerator.net"))
    assert net.continuous == ("E", "D", "C", "L", "Min", "Mout") and net.display_names["D"] == "Dust emission"
    close(net.tables["D"][1, 0], [7.5, 0.1, 1])
    close(net.tables["Mout"], [0, 0.002, 1, 1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.7*height", "0.7*sex", "8: the mean of 'E2' has 'sex', which is no continuous parent"),
        ("0.7*height", "height*height", "8: the mean of 'E2' is not a sum"),
        ("0.7*height", "0.7 height", "8: the mean of 'E2' is not a sum"),
        ("49", "-49", "6: 'height' needs finite numbers, and a variance"),
        ("normal (1.7E2, 49)", "(1 2)", "6: expected 'normal"),
        ("normal (-60+0.7*height, 30)", "", "8: 'E2' needs 2 normal distributions here, not 1"),
        ("data = normal (1.7E2, 49);", "", "6: the potential of 'height' has no 'data'"),
        ("(sex)", "(sex | height)", "5: 'sex' is not continuous, so it cannot have the parent 'height'"),
        ("(height)", "(height | E2)", "[67]: The graph has a cycle"),
        ("net {}", "net {} decision go { states = (a b); }", "6: 'height' is Gaussian, but a diagram's"),
    ],
)
def test_faults_in_net_are_named(old, new, message, tmp_path):
    with pytest.raises(ep.FormatError, match=f"line {message}"):
        read(NET.replace(old, new, 1), tmp_path / "m.net")


def test_json_holds_gaussians_and_no_other_format_does(tmp_path):
    kalman = ep.state_space([[1, 1], [0, 1]], [[2, 1], [1, 1]], [[1, 0]], [[0]], [0, 0], np.eye(2))
    for model in BODY, kalman:
        ep.write(model, tmp_path / "m.json")
        assert ep.read(tmp_path / "m.json") == model
        for extension in "bif", "xml", "net", "xdsl", "uai":
            with pytest.raises(ep.FormatError, match=r"only \.json holds Gaussian"):
                ep.write(model, tmp_path / f"m.{extension}", numbered=extension == "uai")
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("node", "fields"),
    [
        (0, {"type": "gaussian", "inputs": []}),
        (1, {"type": "table"}),
        (2, {"parents": ["height"]}),
        (2, {"inputs": ["sex"]}),
        (1, {"table": [0, -1]}),
    ],
)
def test_faults_in_json_are_refused(node, fields, tmp_path):
    ep.write(BODY, path := tmp_path / "m.json")
    (stored := json.loads(path.read_text()))["nodes"][node] |= fields
    with pytest.raises(ep.FormatError, match=BODY.variables[node]):
        read(json.dumps(stored), path)


@pytest.mark.parametrize("name", ["m.net", "m.json"])
def test_a_damaged_file_opens_or_is_refused(name, tmp_path):
    ep.write(BODY, tmp_path / "m.json")
    words = re.findall(r"[\w.]+|\W", NET if name == "m.net" else (tmp_path / name).read_text())
    rng, refused = np.random.default_rng(0), 0
    for _ in range(150):
        changed = list(words)
        changed[rng.integers(len(words))] = rng.choice(["", "-1", "1e999", *rng.choice(words, 4)])
        try:
            read("".join(changed), tmp_path / name)
        except ep.FormatError:
            refused += 1
    assert 0 < refused < 150
