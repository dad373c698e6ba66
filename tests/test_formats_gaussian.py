"""Gaussian nodes in files, in pictures and on the command line."""

import json
import re

import numpy as np
import pytest
from support import close, shared

import einpgm as ep
from einpgm.cli import main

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


def test_the_command_line(tmp_path, monkeypatch, capfd):
    pd = pytest.importorskip("pandas")

    def run(line):
        assert main([*line.split(), "-o", "out.csv"]) == 0
        return pd.read_csv("out.csv")

    monkeypatch.chdir(tmp_path)
    ep.write(BODY, "m.json")
    (tmp_path / "rows.csv").write_text("sex,E2\nf,60\n,71.5\nm,NA\n")
    rows = {"sex": ["f", None, "m"], "E2": [60, 71.5, np.nan]}
    expected, found = ep.marginals(BODY, rows), run("marginals m.json rows.csv -s mode")
    close(found["mean(height)"], expected["height"].mean)
    close(found["variance(E2)"], [0, 0, 40 + 0.64 * 49])
    assert list(found["mode(sex)"]) == list(run("map m.json rows.csv")["MAP(sex)"]) == ["f", "m", "m"]
    close(run("partition m.json rows.csv")["log_partition"], expected.log_evidence)
    drawn = run("sample m.json rows.csv -n 2 --seed 0 -e height=180")
    assert list(drawn["draw"]) == [1, 2] * 3 and list(drawn["sample(E2)"][:4]) == [60, 60, 71.5, 71.5]
    assert set(drawn["sample(height)"]) == {180} and list(run("sample m.json -n 3")) == ["sex", "height", "E2"]
    (tmp_path / "rows.csv").write_text("sex,E2\nf,60\nm,heavy\n")
    for line, message in (
        ("marginals m.json rows.csv", "In row 2, the column 'E2'"),
        ("marginals m.json --uai", "Gaussian"),
        ("explain m.json", "Gaussian"),
    ):
        assert main(line.split()) == 1 and message in capfd.readouterr().err
    close(run("marginals m.json rows.csv --unknown missing")["mean(E2)"], [60, 66])
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main(["marginals", "m.json", "-e", "sex=m"]) == 0 and re.search(r"mean\(E2\) +66\n", capfd.readouterr().out)


def test_a_picture_shows_means_and_deviations():
    pytest.importorskip("matplotlib")
    assert all(text in ep.draw(BODY, {"sex": "f"}).to_svg() for text in (">170 ± 7<", ">100%<"))
    assert ">= 180.5<" in ep.draw(BODY, {"height": 180.5}, posteriors=False).to_svg()
