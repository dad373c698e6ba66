"""XMLBIF, NET, XDSL, DNE and DSC, noisy tables, and damaged files of every format."""

import contextlib
import gzip
import random
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_formats import BIF, UAI, WET

import einpgm as ep

EXPECTED = ep.BayesianNetwork(
    [
        ep.CPT("rain", ["None", "some", "much"], [0.5, 0.3, 0.2]),
        ep.CPT("hose", ["on", "off"], [0.75, 0.25]),
        ep.CPT("wet", ["no", "yes"], WET, parents=["rain", "hose"]),
    ],
    {"wet": 'The "wet" grass; {50%} // é'},
)
FLAT = ".1 .9 .2 .8 .3 .7 .4 .6 .5 .5 .6 .4"
TEXTS = {
    "net": r"""net { node_size = (80 40); } % a "comment
node rain { states = ("None" "some" "much"); label = "rain"; }
discrete node hose { states = (on off); label = ""; position = (1 2); }
node wet { label = "The \"wet\" grass; {50%} // é"; states = ("no" "yes"); }
potential (rain |) { data = (.5 .3 .2); }
potential (hose) { data = (3 1); experience = (4); }
potential (wet | rain hose) {
  data = (((.1 .9) (.2 .8)) % None
          ((.3 .7) (.4 .6)) ((.5 .5) (.6 .4))); }
""",
    "dne": r"""// ~->[DNET-1]->~
bnet Demo { visual V1 { nodefont = font {shape= "Arial"; size= 9;}; };
node rain { kind = NATURE; states = (None, some, much); parents = (); probs = (.5, .3, .2); };
node hose { states = (on, off); discrete = FALSE; levels = (0, 1, INFINITY); probs = (.75); };
node wet { states = (no, yes); parents = (rain, hose); visual V1 { center = (1, 2); };
  probs = (((.1, .9), (.2, .8)), // None ;
           ((.3, .7), (.4, .6)), ((.5, .5), (.6, .4)));
  title = "The \"wet\" \
	grass; {50%} // é"; };
node TITLE1 { kind = CONSTANT; discrete = FALSE; parents = (); title = "A caption"; };
};
""",
    "dsc": r"""belief network "demo"
node rain { type : discrete [ 3 ] = { "None", "some", "much" }; }
node hose { type : discrete[2] = { "on", "off" }; position : (1, 2); }
node wet { name : "The \"wet\" grass; {50%} // é"; type : discrete [ 2 ] = { "no", "yes" }; }
probability ( rain ) { .5, .3, .2; }
probability ( hose ) { .75, .25; }
probability ( wet | rain, hose ) {
  (0, 0) : .1, .9; (1, 0) : .3, .7; (2, 0) : .5, .5;
  (0, 1) : .2, .8; (1, 1) : .4, .6; default : .6, .4; }
""",
    "xml": f"""<?xml version="1.0" encoding="UTF-8"?>
<BIF VERSION="0.3"><NETWORK><NAME>demo</NAME>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>None</OUTCOME><OUTCOME>some</OUTCOME><OUTCOME>much</OUTCOME>
</VARIABLE><VARIABLE><NAME> hose </NAME><OUTCOME>on</OUTCOME><OUTCOME>off</OUTCOME></VARIABLE>
<VARIABLE><NAME>wet</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME>
<PROPERTY>description = The &quot;wet" grass; {{50%}} // é</PROPERTY></VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>.5 .3 .2</TABLE></DEFINITION>
<DEFINITION><FOR>hose</FOR><TABLE>.75 .25</TABLE></DEFINITION>
<DEFINITION><FOR>wet</FOR><GIVEN>rain</GIVEN><GIVEN>hose</GIVEN><TABLE>{FLAT}</TABLE></DEFINITION>
</NETWORK></BIF>
""",
    "xdsl": f"""<?xml version="1.0" encoding="UTF-8"?>
<smile version="1.0" id="demo"><nodes>
<cpt id="rain"><state id="None"/><state id="some"/><state id="much"/><probabilities>.5 .3 .2</probabilities></cpt>
<cpt id="hose"><state id="on"/><state id="off"/><probabilities>.75 .25</probabilities></cpt>
<cpt id="wet"><state id="no"/><state id="yes"/><parents>rain hose</parents>
<probabilities>{FLAT}</probabilities></cpt>
</nodes><extensions><genie app="GeNIe 4"><submodel id="s"><name>A submodel</name>
<node id="wet"><name>The "wet" grass; {{50%}} // é</name></node></submodel></genie></extensions></smile>
""",
}
NOISY_XDSL = re.sub(
    r'(?s)<cpt id="wet">(.*?)<probabilities>.*?</cpt>',
    r'<noisymax id="wet">\1<strengths>1 2 0 0 1</strengths>'
    "<parameters>.2 .8 .6 .4 0 1 .5 .5 0 1 .1 .9</parameters></noisymax>",
    TEXTS["xdsl"],
)
NOISY_BIF = BIF[: BIF.index("  (1/0, 0)")] + (
    "property function max;\n(None, 1) .9, .1; (<5, 1) .8, .2; (1/0, 1) .4, .6; (None, 0) .5, .5; }"
)


@pytest.fixture
def read(tmp_path):
    def read(content, extension, **options):
        (path := tmp_path / f"a.{extension}").write_bytes(content.encode() if isinstance(content, str) else content)
        return ep.read(path, **options)

    return read


@pytest.mark.parametrize("extension", TEXTS)
def test_each_format_gives_the_same_network(read, extension):
    text = TEXTS[extension]
    expected = EXPECTED.with_intervals({"hose": [0, 1, np.inf] if extension == "dne" else None})
    assert read(text, extension) == expected
    assert read("\ufeff" + text.replace("\n", "\r\n"), extension) == expected


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "windows-1252", "UTF-16"])
def test_xml_is_read_in_its_declared_encoding(read, encoding):
    assert read(TEXTS["xdsl"].replace("UTF-8", encoding).encode(encoding), "xdsl") == EXPECTED


def test_older_xmlbif_has_the_variable_slowest(read):
    text = TEXTS["xml"].replace("DEFINITION", "PROBABILITY").replace("OUTCOME", "VALUE")
    text = text.replace(FLAT, ".1 .2 .3 .4 .5 .6 .9 .8 .7 .6 .5 .4")
    assert read(text.replace('<?xml version="1.0" encoding="UTF-8"?>', '<?XML VERSION="1.0"?>'), "xml") == EXPECTED


def test_xdsl_from_agrum_has_the_first_parent_fastest(read):
    text = TEXTS["xdsl"].replace(FLAT, ".1 .9 .3 .7 .5 .5 .2 .8 .4 .6 .6 .4")
    assert read(text.replace("GeNIe 4", "aGrUM 3.3.1"), "xdsl") == EXPECTED
    with pytest.raises(ep.FormatError, match=r"line 7: the order of the tables that aGrUM 3\.10\.0 writes"):
        read(text.replace("GeNIe 4", "aGrUM 3.10.0"), "xdsl")


def test_noisy_xdsl_follows_its_strengths(read):
    net = read(NOISY_XDSL, "xdsl")
    assert net.cpts["wet"].descending and net.states["wet"] == ("no", "yes")
    assert_allclose(net.tables["wet"][..., 1], 0.9 * np.outer([1, 0.8, 0.4], [0.5, 1]))
    with pytest.raises(ep.FormatError, match="line 6: the strengths of 'wet' must list each"):
        read(NOISY_XDSL.replace("1 2 0 0 1", "1 1 0 0 1"), "xdsl")


def test_noisy_bif_and_dsc_have_a_leak_and_a_row_for_each_cause(read):
    rows = "function : max; (0, 0) : .9, .1; (1, 0) : .8, .2; (2, 0) : .4, .6; (0, 1) : .5, .5; }"
    for net in read(NOISY_BIF, "bif"), read(TEXTS["dsc"].partition("(0, 0)")[0] + rows, "dsc"):
        assert isinstance(net.cpts["wet"], ep.NoisyMax)
        assert_allclose(net.tables["wet"][..., 0], 0.9 * np.outer([1, 0.8, 0.4], [1, 0.5]))
    with pytest.raises(ep.FormatError, match="line 7: the noisy-MAX 'wet' has no row for 'rain' in '<5'"):
        read(NOISY_BIF.replace("(<5, 1) .8, .2;", ""), "bif")
    with pytest.raises(ep.FormatError, match="line 8: 'wet' is given by the function 'plus'"):
        read(NOISY_BIF.replace("max", "plus"), "bif")


@pytest.mark.parametrize(
    ("extension", "pattern", "new"),
    [
        ("dne", r"probs = \(\(\(.*?\)\)\);", "functable = ((no, yes), (yes, #1), (#0, no));"),
        (
            "xdsl",
            r'<cpt( id="wet">.*?)<probabilities>.*?</cpt>',
            r"<deterministic\1<resultingstates>no yes yes yes no no</resultingstates></deterministic>",
        ),
    ],
)
def test_deterministic_nodes(read, extension, pattern, new):
    net = read(re.sub(pattern, new, TEXTS[extension], flags=re.DOTALL), extension)
    assert net.tables["wet"].tolist() == np.eye(2)[[[0, 1], [1, 1], [0, 0]]].tolist()


@pytest.mark.parametrize(
    ("extension", "old", "new", "states"),
    [
        ("net", "(on off)", '("" ""); subtype = number; state_values = (2 5)', ("2", "5")),
        ("net", "(on off)", '("" ""); subtype = interval; state_values = (0 1 inf)', ("0 - 1", "1 - inf")),
        ("net", "(on off)", '("" ""); subtype = boolean', ("false", "true")),
        ("net", "(on off)", '("" "")', ("0", "1")),
        ("dne", "states = (on, off);", "", ("0 to 1", "1 to INFINITY")),
        ("dne", "states = (on, off);", 'statetitles = ("a (b)", "c");', ("a (b)", "c")),
        ("dne", "states = (on, off); discrete = FALSE; levels = (0, 1, INFINITY);", "numstates = 2;", ("0", "1")),
    ],
)
def test_states_without_names(read, extension, old, new, states):
    assert read(TEXTS[extension].replace(old, new), extension).states["hose"] == states


@pytest.mark.parametrize(
    ("extension", "old", "new", "message"),
    [
        ("net", "discrete node", "continuous decision", "3: 'hose' is a continuous decision node"),
        ("net", "discrete node", "continuous node", "6: expected 'normal .* for 'hose'"),
        ("net", "discrete node", "discrete function", "3: 'hose' is a discrete function node"),
        ("net", "net {", "class Garden {", "1: 'Garden' is a class"),
        ("net", "data = (3 1)", "model_data = (Distribution (3, 1))", "6: 'hose' is given by an expression"),
        ("net", "data = (3 1)", "dtaa = (3 1)", "6: the potential of 'hose' has no 'data'"),
        ("net", "(3 1)", "(0 0)", "6: .*'hose' sums to 0"),
        ("net", "(3 1)", "(-3 -1)", "6: .*'hose' holds -3"),
        ("net", "(3 1)", "(0,75 0,25)", "6: .*'0,75'"),
        ("net", "(3 1)", "(3_0 1)", "6: .*underscore"),
        ("net", "(3 1);", "(3 1); data = (1 1);", "6: 'data' is given twice"),
        ("net", "(.3 .7)", "", "8: 'wet' needs 12 numbers here, not 10"),
        ("net", "(on off);", "(on off)", "3: expected a list in parentheses"),
        ("net", "rain hose)", "rain rain)", "7: a name is repeated"),
        ("net", "(wet | rain", "(wet rain |", "7: expected 'net {'"),
        ("net", "potential (hose)", "%", "3: variable 'hose' has no table"),
        ("net", "))); }", ")));", "10: expected '}' for 'potential.* on line 7"),
        ("net", "(4); }", "(4); } }", "6: this '}' closes no block"),
        ("net", "net {", "net " + "{" * 70, "1: .*limit of 64 levels"),
        ("dne", "kind = NATURE", "kind = UTILITY", "3: 'rain' is a utility with probabilities"),
        ("dne", "kind = NATURE", "kind = DISTURBANCE", "3: 'rain' is a disturbance node"),
        ("dne", "node rain", "node rain (Weather)", "3: the template 'Weather' is not defined"),
        ("dne", "levels = (0, 1, INFINITY);", "", "4: 'hose' is a continuous node"),
        ("dne", "probs = (.75)", 'equation = "p(hose) = 1"', "4: 'hose' is given by an equation"),
        ("dne", "(.75)", "(1.5)", "4: .*'hose' sums to 1.5"),
        ("dne", "(.5, .3, .2)", "(.5, .5, @undef)", "3: a row of 'rain' has both numbers and @undef"),
        ("dne", "(.5, .3, .2)", "(nan, nan, nan)", "3: the table of 'rain' holds nan"),
        ("dne", "probs = (.75)", "functable = (0.5)", "4: 'hose' is a continuous node"),
        ("dne", "kind = NATURE", "kind = CONSTANT", "3: 'rain' is a constant without a value"),
        ("dne", "states = (on, off); discrete = FALSE; levels = (0, 1, INFINITY)", "numstates = 9999", "4: .*1000"),
        ("dsc", "(2, 0)", "(3, 0)", "8: '3' is not a state of 'rain', which has '0', '1', '2'"),
        ("dsc", "(2, 0)", "(much, on)", "8: 'much' is not a state of 'rain', which has '0'"),
        ("dsc", "default : .6, .4;", "", r"7: 'wet' has no row for \(much, off\)"),
        ("dsc", "default :", "", "9: a row of 'wet' needs a state for each"),
        ("dsc", 'discrete[2] = { "on", "off" }', "continuous", "3: 'hose' is a continuous node"),
        ("xml", '"nature"', '"function"', "3: 'rain' is a function node"),
        ("xml", "<FOR>hose", "<ENTRY/><FOR>hose", "8: <entry> is not supported in <definition>"),
        ("xml", "</NETWORK>", "</NETWORK><NETWORK/>", "2: <bif> needs one <network>, but has 2"),
        ("xml", "<TABLE>.75", "<TABLE>\n<.75", "9: bad XML"),
        ("xml", "BIF", "html", "2: expected the element <bif>, but found <html>"),
        ("xml", "UTF-8", "nonsense", "1: the declared encoding"),
        ("xml", "<BIF ", '<!DOCTYPE BIF [<!ENTITY a "b">]><BIF ', "2: the XML entity 'a' is not expanded"),
        ("xml", '<BIF VERSION="0.3">', '<!DOCTYPE BIF SYSTEM "none.dtd"><BIF>&a;', "2: the XML entity 'a'"),
        ("xml", "<NETWORK>", "<a>" * 70, "2: .*limit of 64 levels"),
        ("xdsl", "<nodes>", '<nodes><utility id="u"/>', "2: <utility> needs one <utilities>"),
        ("xdsl", "<nodes>", '<nodes><noisyadder id="u"/>', "2: 'u' is a noisy-adder node"),
        ("xdsl", 'id="hose"', 'id="hose" dynamic="anchor"', "4: 'hose' is a temporal node"),
        ("xdsl", 'id="off"', 'id="on"', "4: variable 'hose' needs distinct, named states"),
        ("xdsl", "rain hose", "rain house", "5: variable 'house' is not declared. The nearest name is 'hose'"),
        ("xdsl", ".75 .25", ".75 .75", "4: .*'hose' sums to 1.5"),
    ],
)
def test_refusals_name_the_line_and_the_cause(read, extension, old, new, message):
    assert old in TEXTS[extension]
    with pytest.raises(ep.FormatError, match=rf"a\.{extension}, line {message}"):
        read(TEXTS[extension].replace(old, new), extension)


@pytest.mark.parametrize(("extension", "module"), [("net", "braces"), ("xdsl", "markup")])
def test_limit_on_parts(read, monkeypatch, extension, module):
    for name in module, "source":  # a reader first imported after the patch would keep the limit for good
        monkeypatch.setattr(f"einpgm.formats.{name}.MOST_PARTS", 5)
    with pytest.raises(ep.FormatError, match="limit of 5 statements or elements"):
        read(TEXTS[extension], extension)


def test_limit_on_states(read, monkeypatch):
    monkeypatch.setattr("einpgm.formats.builder.MOST_STATES", 5)
    with pytest.raises(ep.FormatError, match=r"line 5: .*limit of 5 states"):
        read(TEXTS["dne"], "dne")


SAMPLES = [*TEXTS.items(), ("bif", BIF), ("uai", UAI), ("bif", NOISY_BIF), ("xdsl", NOISY_XDSL)]


@pytest.mark.parametrize(("extension", "text"), SAMPLES, ids=[extension for extension, _ in SAMPLES])
@pytest.mark.filterwarnings("ignore:.*is read without edges")
def test_damaged_files_raise_only_format_errors(read, extension, text):
    rng = random.Random(0)
    words = re.findall(r"[\w.]+|\s+|<[^<>]*/>|.", text)
    junk = [*words, "", "-1", "nan", "1e999", "9" * 30, "/*", '"', "\\", "#", "²", "\0", "default"]
    for _ in range(200):
        damaged = words.copy()
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(words))] = rng.choice(junk)
        try:
            read("".join(damaged), extension)
        except ep.FormatError as error:
            assert f"a.{extension}, line " in str(error)


@pytest.mark.parametrize(("extension", "text"), SAMPLES, ids=[extension for extension, _ in SAMPLES])
def test_a_file_cut_short_never_gives_other_numbers(read, extension, text):
    whole = read(text, extension)
    for end in [*range(0, len(text), 7), *range(len(text) - 12, len(text))]:
        with contextlib.suppress(ep.FormatError):
            assert read(text[:end], extension) == whole


@pytest.mark.parametrize("row", ["0.75 0.125 0.125", "0.333333 0.333333 0.333333", "0.5 0.49999 1e-05"])
def test_uai_bayes_cut_inside_its_last_number(read, row):
    text = f"BAYES 1 3 1 1 0 3 {row}"
    whole = read(text, "uai")
    assert isinstance(whole, ep.BayesianNetwork)
    for lost in range(1, 5):
        with pytest.raises(ep.FormatError, match=r"cut short inside its last number|must be finite"):
            read(text[:-lost], "uai")


def test_uai_words_and_comments_may_cross_pieces(read, monkeypatch):
    expected = read(UAI, "uai")
    for size in range(1, 6):
        monkeypatch.setattr("einpgm.formats.text_file._PIECE", size)
        assert read(UAI.replace("BAYES", "BAYES# 1 2 3 and so on").replace(".5", ".50000").rstrip(), "uai") == expected


COMMENTS = {"net": "% {}", "uai": "# {}", "xml": "<!-- {} -->", "xdsl": "<!-- {} -->"}


@pytest.mark.parametrize(("extension", "text"), SAMPLES[:7], ids=[extension for extension, _ in SAMPLES[:7]])
def test_a_stray_byte_in_a_comment_does_not_matter(read, extension, text):
    first, rest = text.encode().split(b"\n", 1)
    comment = COMMENTS.get(extension, "// {}").format("Jos\xe9\u2019s").encode("cp1252")
    assert read(b"\n".join([first, comment, rest]), extension) == read(text, extension)


@pytest.mark.parametrize("extension", TEXTS)
def test_a_stray_byte_in_a_name_or_a_state_needs_the_encoding(read, extension):
    for old in "much", "rain":
        text = TEXTS[extension].replace(old, "très")
        with pytest.raises(ep.FormatError, match=r"line \d+: this is not UTF-8 text.* encoding='cp1252'"):
            read(text.encode("cp1252"), extension)
        for encoding in "cp1252", "utf-16":
            assert read(text.encode(encoding), extension, encoding=encoding) == read(text, extension)
    with pytest.warns(UserWarning, match="lost from the display names of 'wet'.* encoding="):
        assert read(TEXTS[extension].encode("cp1252"), extension).states == EXPECTED.states
    with pytest.raises(ep.FormatError, match="unknown encoding"):
        read(text, extension, encoding="klingon")


@pytest.mark.parametrize(
    ("extension", "old", "filler", "times"),
    [
        ("uai", "2 .9 .1", " 1", 1),  # it is read no further than its tables
        ("bif", "table 0.9", " 1", 4),
        ("bif", "(None, 1) 0.1", " 1", 4),
        ("dsc", "{ .75", ",1", 4),
        ("net", "data = (3", " 1", 4),
        ("dne", "probs = (.75", ",1", 4),
        ("xml", "<TABLE>.75", " 1", 4),
        ("xdsl", "<parents>rain", " ab", 4),
    ],
)
def test_a_compressed_flood_is_refused_in_little_memory(read, extension, old, filler, times):
    text = dict(SAMPLES[:7])[extension].replace("é", "e").replace(old, old + filler * 4_000_000)
    packed = gzip.compress(text.encode(), 1)
    tracemalloc.start()
    try:
        with pytest.raises(ep.FormatError, match=r"line \d"):
            read(packed, f"{extension}.gz")
        assert tracemalloc.get_traced_memory()[1] < times * len(text)
    finally:
        tracemalloc.stop()
