"""Files with decisions, utilities and time."""

import re
import warnings

import numpy as np
import pytest
from diagrams import by_tree, random_diagram, wildcatter
from support import close, shared

import einpgm as ep
from einpgm.cli import main

UMBRELLA = {
    "xdsl": """<smile><nodes>
<cpt id="rain"><state id="no"/><state id="yes"/><probabilities>.7 .3</probabilities></cpt>
<decision id="take"><state id="no"/><state id="yes"/><parents>rain</parents></decision>
<utility id="comfort"><parents>rain take</parents><utilities>50 10 -5 35</utilities></utility>
<utility id="wear"><parents>take</parents><utilities>0 4</utilities></utility>
<mau id="inner"><parents>comfort wear</parents><weights>3 -.5</weights></mau>
<mau id="total"><parents>inner comfort</parents><weights>.5 .5</weights></mau>
</nodes></smile>""",
    "dne": """bnet b {
node rain { states = (no, yes); probs = (.7, .3); };
node take { kind = DECISION; states = (no, yes); parents = (rain); functable = (yes, no); };
node comfort { kind = UTILITY; discrete = FALSE; parents = (rain, take); functable = ((100, 20), (-10, 70)); };
node wear { kind = UTILITY; discrete = FALSE; parents = (take); functable = (0, -1); };
};""",
    "net": """net {}
node rain { states = ("no" "yes"); }
decision take { states = ("no" "yes"); }
utility comfort {} utility wear {}
potential (rain) { data = (.7 .3); } potential (take | rain) { data = ((1 1) (1 1)); }
potential (comfort | rain take) { data = ((100 20) (-10 70)); }
potential (wear | take) { data = (0 -1); }""",
    "xml": """<BIF><NETWORK>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<VARIABLE TYPE="decision"><NAME>take</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<VARIABLE TYPE="utility"><NAME>comfort</NAME><OUTCOME>0</OUTCOME></VARIABLE>
<VARIABLE TYPE="utility"><NAME>wear</NAME></VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>.7 .3</TABLE></DEFINITION><DEFINITION><FOR>take</FOR><GIVEN>rain</GIVEN></DEFINITION>
<DEFINITION><FOR>comfort</FOR><GIVEN>rain</GIVEN><GIVEN>take</GIVEN><TABLE>100 20 -10 70</TABLE></DEFINITION>
<DEFINITION><FOR>wear</FOR><GIVEN>take</GIVEN><TABLE>0 -1</TABLE></DEFINITION>
</NETWORK></BIF>""",
}
WEATHER = {
    "xdsl": """<smile><nodes>
<cpt id="place"><state id="coast"/><state id="desert"/><probabilities>.5 .5</probabilities></cpt>
<cpt id="rain" dynamic="plate"><state id="yes"/><state id="no"/><parents>place</parents>
<probabilities>.5 .5 .15 .85</probabilities></cpt>
<cpt id="wet" dynamic="plate"><state id="yes"/><state id="no"/><parents>rain</parents>
<probabilities>.9 .1 .2 .8</probabilities></cpt>
</nodes><dynamic numslices="5">
<cpt id="rain" order="1"><parents>rain</parents><probabilities>.7 .3 .3 .7 .1 .9 .2 .8</probabilities></cpt>
</dynamic></smile>""",
    "dne": """bnet b {
node place { states = (coast, desert); probs = (.5, .5); };
node rain { states = (yes, no); parents = (place, rain); delays = ((0), (day));
    probs = (((.7, .3), (.3, .7)), ((.1, .9), (.2, .8))); };
node wet { states = (yes, no); parents = (rain); probs = ((.9, .1), (.2, .8)); };
node day { kind = ASSUME; discrete = FALSE; value = 24; };
};""",
}


@pytest.fixture
def read(tmp_path):
    def read(text, extension):
        (path := tmp_path / f"m.{extension}").write_text(text)
        return ep.read(path)

    return read


@pytest.mark.filterwarnings("ignore:.*@imposs")
@pytest.mark.parametrize(
    ("name", "memory", "best"),
    [
        ("decisions/OilWildcatter.xml", "perfect", 22.5),
        ("decisions/pigs_limid.bifxml", "limited", 726.8121),
        ("decisions/pigs_no_forgetting.bifxml", "perfect", 729.225),
        ("decisions/pigs_no_forgetting.bifxml", "limited", 729.225),
        ("decisions/Pinball.xdsl", "perfect", 276.25),
        ("decisions/Pinball.xml", "perfect", 276.25),
        ("decisions/Car_Buyer.dnet", "perfect", 32.86667),
        ("decisions/Umbrella.dnet", "perfect", 77),
        ("decisions/mildew4.net", "perfect", None),
        ("formats/dne/norsys_Car_Buyer_Neapolitan.dnet", "perfect", 28),
        ("formats/net/hugin_oil.net", "perfect", 22.5),
        ("formats/xdsl/genie_Figure_03.17.xdsl", "perfect", 0),
    ],
)
def test_published_optima(name, memory, best):
    diagram = ep.read(shared(name))
    best = by_tree(diagram) if best is None else best
    assert ep.solve(diagram, memory=memory).expected_utility == pytest.approx(best, abs=5e-6)


@pytest.mark.parametrize("extension", UMBRELLA)
def test_one_diagram_in_every_format(extension, read):
    chance = ep.CPT("rain", ["no", "yes"], [0.7, 0.3]), ep.Decision("take", ["no", "yes"], ["rain"])
    utilities = ep.Utility("comfort", [[100, 20], [-10, 70]], ["rain", "take"]), ep.Utility("wear", [0, -1], ["take"])
    assert read(UMBRELLA[extension], extension) == ep.InfluenceDiagram([*chance, *utilities])


def test_what_netica_leaves_blank_in_a_utility(read):
    with pytest.warns(UserWarning, match="@imposs in the utility 'wear' is read as -110"):
        assert ep.solve(read(UMBRELLA["dne"].replace("(0, -1)", "(0, @imposs)"), "dne")).expected_utility < 68
    with pytest.warns(UserWarning, match="missing for the utilities 'wear'"):
        assert not read(UMBRELLA["dne"].replace("functable = (0, -1);", ""), "dne").tables["wear"].any()


@pytest.mark.parametrize("extension", WEATHER)
def test_two_slices_with_a_node_that_never_changes(extension, read):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = read(WEATHER[extension], extension)
    assert ["no first step for 'rain'" in str(x.message) for x in caught] == [True] * (extension == "dne")
    assert model.transition["rain"].parents == ("place", ep.previous("rain"))
    close(model.transition["rain"].table[1], [[0.1, 0.9], [0.2, 0.8]])
    close(model.initial.tables["rain"], [[0.5, 0.5], [0.15, 0.85]])
    place = ep.marginals(model, {"wet": ["yes", "yes"]})["place"]["coast"]
    coast, desert = 0.45 * 0.69 + 0.1 * 0.41, 0.135 * 0.27 + 0.17 * 0.34
    close(place, [coast / (coast + desert)] * 2)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (
            UMBRELLA["xdsl"],
            "<weights>.5 .5</weights>",
            "<expression>inner</expression>",
            "7: 'total' is a utility given",
        ),
        (UMBRELLA["xdsl"], "inner comfort", "inner take", "7: 'total' adds 'take', which is not a utility"),
        (UMBRELLA["xdsl"], "3 -.5", "3", "6: 'inner' needs 2 numbers"),
        (UMBRELLA["xdsl"], "0 4", "0 inf", "5: The utility 'wear' holds -inf"),
        (UMBRELLA["xdsl"], "<parents>rain<", "<parents>wear<", "3: the utility 'wear' cannot be a parent of 'take'"),
        (UMBRELLA["xdsl"], 'id="rain"', 'id="rain" dynamic="plate"', "3: 'take' is a decision or a utility in a temp"),
        (UMBRELLA["dne"], "functable = (0, -1)", 'equation = "wear = 1"', "5: 'wear' is given by an equation"),
        (UMBRELLA["dne"], "(0, -1)", "(0, -1, 2)", "5: 'wear' needs 2 numbers"),
        (UMBRELLA["net"], "potential (wear | take) { data = (0 -1); }", "", "4: utility 'wear' has no table"),
        (UMBRELLA["net"], "(rain) { data = (.7 .3)", "(rain | take) { data = (1 1 1 1)", "5: The graph has a cycle"),
        (UMBRELLA["xml"], "</NETWORK>", "<DEFINITION><FOR>take</FOR></DEFINITION></NETWORK>", "9: 'take' has a second"),
        (WEATHER["xdsl"], 'order="1"', 'order="2"', "8: 'rain' is a temporal cpt node of order 2"),
        (WEATHER["xdsl"], 'wet" dynamic="plate"', 'wet" dynamic="terminal"', "5: 'wet' is a temporal node of the kind"),
        (WEATHER["xdsl"], 'wet" dynamic="plate"', 'wet"', "5: 'wet' is outside the temporal plate"),
        (WEATHER["xdsl"], ".1 .9 .2 .8", ".1 .9 .2 .9", "8: .*'rain' sums to 1.1"),
        (WEATHER["dne"], "(0), (day)", "(1), (day)", "3: 'rain' has a temporal link over a time of 24"),
        (WEATHER["dne"], "(0), (day)", "(day)", "3: 'rain' needs one delay for each of its 2 parents"),
        (WEATHER["dne"], "(0), (day)", "(0), (week)", "3: 'week', in the delays of 'rain', is not a time"),
    ],
    ids=lambda value: value[-20:],
)
def test_faults_are_named(text, old, new, message, read):
    [extension] = [key for key, own in [*UMBRELLA.items(), *WEATHER.items()] if own == text]
    with pytest.raises(ep.FormatError, match=f"line {message}"):
        read(text.replace(old, new, 1), extension)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("extension", "text"), [*UMBRELLA.items(), *WEATHER.items(), ("json", "")], ids=range(7))
def test_a_damaged_file_opens_or_is_refused(extension, text, read, tmp_path):
    if not text:
        ep.write(wildcatter(), tmp_path / "oil.json")
        text = (tmp_path / "oil.json").read_text()
    rng, words, refused = np.random.default_rng(len(text)), re.findall(r"[\w.]+|\W", text), 0
    for _ in range(120):
        changed = list(words)
        for k in rng.integers(len(words), size=rng.integers(1, 3)):
            changed[k] = rng.choice(["", "-1", "1e999", *rng.choice(words, 4)])
        try:
            read("".join(changed), extension)
        except ep.FormatError:
            refused += 1
    assert 0 < refused < 120


@pytest.mark.parametrize("seed", range(8))
def test_json_and_xdsl_write_diagrams(seed, tmp_path):
    diagram = random_diagram(np.random.default_rng([seed, 7]))
    diagram = ep.InfluenceDiagram(diagram.nodes.values(), {"u0": "Cost <€>", diagram.decisions[0]: "Go?"})
    for name in "m.json", "m.xdsl":
        ep.write(diagram, tmp_path / name)
    assert ep.read(tmp_path / "m.json") == diagram
    again = ep.read(tmp_path / "m.xdsl")
    assert (list(again.parents.items()), again.display_names) == (list(diagram.parents.items()), diagram.display_names)
    close(ep.solve(again).expected_utility, ep.solve(diagram).expected_utility)


@pytest.mark.parametrize("extension", ["bif", "xml", "net", "uai"])
def test_other_formats_refuse_a_diagram(extension, tmp_path):
    with pytest.raises(ep.FormatError, match=r"only \.json and \.xdsl hold decisions"):
        ep.write(wildcatter(), tmp_path / f"m.{extension}", numbered=extension == "uai")
    assert not list(tmp_path.iterdir())


def test_the_command_line(tmp_path, monkeypatch, capfd):
    def run(line, status=0):
        assert main(line.split()) == status
        return capfd.readouterr()[bool(status)]

    monkeypatch.chdir(tmp_path)
    ep.write(wildcatter(), "oil.xdsl")
    (tmp_path / "wells.csv").write_text("well,test,result\n007,yes,closed\n008,no,\n009,no,open\n")
    header, *rows = (line.split(",") for line in run("decide oil.xdsl wells.csv").splitlines())
    assert header == ["well", "test", "result", "EU(drill=no)", "EU(drill=yes)", "best(drill)"]
    assert [row[-1] for row in rows] == ["yes", "yes", ""] and float(rows[0][4]) == pytest.approx(77.5)
    assert run("decide oil.xdsl").splitlines()[1].endswith(",yes")
    assert "expected_utility  22.5" in (text := run("decide oil.xdsl --policies")) and "diffuse   yes   no" in text
    assert "In row 1, the evidence on 'result' depends" in run("decide oil.xdsl wells.csv --ignore test -d drill", 1)
    assert "P(oil=dry)" in run("marginals oil.xdsl -e test=no -e drill=no")
    assert "'test' is a decision" in run("marginals oil.xdsl", 1)
    assert "has no decisions" in run("decide asia", 1)
    assert "cannot be learned" in run("fit oil.xdsl wells.csv -o new.json", 1)
    assert "does not apply" in run("decide oil.xdsl --memory limited", 2)


def test_a_picture_has_a_shape_for_each_kind_of_node():
    pytest.importorskip("matplotlib")
    svg = ep.draw(wildcatter()).to_svg()
    assert all(f">{text}<" in svg for text in ("payoff", "32.5", "-10", "59.0%"))
    assert svg.count('stroke="#a8638a"') == svg.count('stroke="#5c9450"') == 2
    assert "32.5" not in re.findall(">([^<]*)<", ep.draw(wildcatter(), {"result": "open"}, posteriors=False).to_svg())
