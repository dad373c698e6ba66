"""Every file that other tools wrote: its numbers, or the reason that it is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import log_joint, shared

import einpgm as ep

pytestmark = pytest.mark.filterwarnings("ignore:.*(no table mentions|probabilities are missing)")

# Files that hold a published network, perhaps under other names.
SAME_JOINT = {
    "asia": [
        "bif/agrum_asia.bif", "bif/javabayes_ASIA.BIF", "dne/norsys_Asia.dnet", "dsc/causaliq_asia.dsc",
        "net/amidst_asia.net", "net/bnlearn_asia.net", "net/hugin_chest_clinic.net", "uai/agrum_asia.uai",
        "uai/merlin_ChestClinic.uai", "uai/tensorinference_model.uai", "xdsl/causaliq_asia.xdsl",
        "xmlbif/javabayes_ASIA.XML",
    ],
    "survey": ["generated/pyagrum-3.3.1_survey.uai"],
}  # fmt: skip
SAME_TABLES = {
    **{f"generated/pgmpy-1.1.2_survey.{x}": "../networks/survey.bif.gz" for x in ("bif", "net", "xdsl", "xmlbif")},
    **{f"generated/pyagrum-3.3.1_survey.{x}": "../networks/survey.bif.gz" for x in ("bif", "net", "xdsl", "bifxml")},
    "dsc/causaliq_cancer.dsc": "../networks/cancer.bif.gz",
    "dsc/causaliq_sachs.dsc": "../networks/sachs.bif.gz",
    "xdsl/genie_andes.xdsl": "../networks/andes.bif.gz",
    "net/genie_LandUseChange.net": "xdsl/genie_LandUseChange.xdsl",
    "xdsl/noisy_CancerOR2.xdsl": "xdsl/noisy_CancerOR2_CPT.xdsl",
    "xmlbif/javabayes_dog-problem.xml": "bif/javabayes_dog-problem.bif",
    "xmlbif/course_dog-problem.xml": "xmlbif/agrum_dog.bifxml",
}
# A table, an index into it, and the numbers that the file gives there.
ENTRIES = {
    "net/hugin_waste_incinerator.net": ("L", 2, -0.5),
    "dne/norsys_Car_Buyer_Neapolitan.dnet": ("V", (1, 2, 0), -113),
    "net/hugin_oil.net": ("Drillpay", (2, 0), 200),
    "xdsl/genie_Figure_03.17.xdsl": ("RegionalPolutionLevel", (2, 1, 1), 1),
    "bif/agrum_WaterSprinkler.bif": ("c", (), [0.5, 0.5]),
    "bif/agrum_alarm.bif": ("BP", (2, 1), [0.05, 0.2, 0.75]),
    "bif/agrum_carpo.bif": ("N5", (1, 1, 0), 0.25 * 0.5 * 0.5),
    "bif/crema_alloy.bif": ("V28", (0, 0, 0, 1, 0), 0.87763),
    "bif/javabayes_dog-problem.bif": ("dog_out", (0, 1), [0.97, 0.03]),
    "bif/pgmpy_model.bif": ("D", (1,), [0.38625285, 0.61374715]),
    "bif/qfog_Monty_Hall.bif": ("Monty_Opens", (0, 2), [0, 1, 0]),
    "dne/norsys_SpiegelhalterDLC93.dnet": ("n2", (1,), [1 / 6] * 6),
    "dne/old_cancer.dnet": ("D", (1, 1), [0.05, 0.95]),
    "dne/rnetica_IRT5.dne": ("Item_1", (2,), [0.8176, 0.1824]),
    "dne/rnetica_System.dne": ("Skill3", (1,), [0.4, 0.6]),
    "net/agrum_bn_with_xp.net": ("Z2", (4, 4, 2), [0, 0, 0.0636792, 0.936321]),
    "net/agrum_test1.net": ("C2", (1, 0), [7 / 12, 5 / 12]),
    "net/hugin_ex-3-7.net": ("Answer", (1,), [0.5, 0.5]),
    "net/hugin_family_out.net": ("C3", (1, 0), [0.88, 0.12]),
    "net/samiam_node_test_network.net": ("outcome", (1, 2, 3), [0.4, 0.35, 0.25]),
    "uai/agrum_markov_example.uai": (1, (1,), [0.811, 0, 0.189]),
    "uai/merlin_cancer.uai": ("3", (0, 1), [0.8, 0.2]),
    "uai/merlin_pedigree1.uai": (-1, (), [0.125316, 0.457368, 0.417316]),
    "uai/pgmpy_grid4x4.uai": (-1, (0, 0), 0.001829),
    "xdsl/agrum_benefits.xdsl": ("Project_management", (0, 0, 0, 1), [0.59, 0.41]),
    "xdsl/aries_CarbonSourceColorado.xdsl": ("VegetationAndSoilCarbonSequestration", (0, 0, 1, 0), 0.35),
    # The chance of the absent state is the product of the causes' and the leak's.
    "xdsl/aries_ViewSinkPuget.xdsl": ("VisualBlight", (1, 1, 0, 3), 0.1 * 0.2 * 0.8),
    "xdsl/noisy_CancerMAX.xdsl": ("LungCancer", (2, 1, 1, 2, 2), 0.65 * 0.98),
    "xdsl/aries_ProximitySourceSanPedro.xdsl": ("OpenSpacePotentialValue", (1, 1, 1, 1, 1, 1, 3), 0),
    "xdsl/genie_LandUseChange.xdsl": ("RelativePreference", (0, 0, 1), [0.2, 0.3, 0.5]),
    "xdsl/noisy_CancerOR2_CPT.xdsl": ("LungCancer", (0, 0, 0, 1), [0.75386125, 0.24613875]),
    "xmlbif/agrum_dog.bifxml": ("dog-out", (0, 1), [0.97, 0.03]),
    "xmlbif/agrum_edex.bifxml": ("experience", (1, 0, 9), 1),
    "xmlbif/aispace_bn_fire_alarm.xml": ("alarm", (0, 1), [0.85, 0.15]),
    "xmlbif/weka_ABW.xml": ("Portfolio Investment, net (BoP, current US$) [BN.KLT.PTXL.CD]", (0, 0, 1, 2), 0.6),
}
REFUSED = {
    "bif/agrum_BIFReader_file3.bif": "line 58: 'n6' needs 12 numbers",
    "bif/pybn_urn.bif": "line 13: .*declares 2",
    "dsc/lagt_BN15a-B1_2.dsc": r"line 500: the row \(0, 0\) of 'vars' is given twice",
    "generated/pgmpy-1.1.2_survey.uai": "pgmpy writes that order",
    "net/hugin_StudFarm.net": "line 1: 'Horse' is a class",
    "xdsl/causaliq_gauss.xdsl": "line 5: 'A' is a continuous",
}


def read(file):
    return ep.read(shared(f"formats/{file}"))


def test_every_file_is_listed():
    folder = shared("formats")
    files = {path.relative_to(folder).as_posix() for path in folder.glob("*/*") if path.suffix != ".evid"}
    assert files == set().union(*SAME_JOINT.values(), SAME_TABLES, ENTRIES, REFUSED)


@pytest.mark.parametrize(("name", "file"), [(name, file) for name, files in SAME_JOINT.items() for file in files])
def test_same_joint_under_other_names(name, file):
    ours, published = (np.exp(log_joint(net)).ravel() for net in (read(file), read(f"../networks/{name}.bif.gz")))
    assert_allclose(np.sort(ours), np.sort(published), atol=1e-7)


@pytest.mark.parametrize(("file", "other"), SAME_TABLES.items())
def test_same_tables_in_another_format(file, other):
    net, expected = read(file), read(other)
    assert net.states == expected.states
    for name, parents in expected.parents.items():
        axes = [net.parents[name].index(parent) for parent in parents]
        assert_allclose(net.tables[name].transpose(*axes, -1), expected.tables[name], atol=1e-6)


@pytest.mark.parametrize("file", ENTRIES)
def test_entries(file):
    net, (key, index, expected) = read(file), ENTRIES[file]
    assert_allclose((net.tables[key] if isinstance(key, str) else net.factors[key].table)[index], expected, atol=1e-6)


@pytest.mark.parametrize(("file", "message"), REFUSED.items())
def test_refusals(file, message):
    with pytest.raises(ep.FormatError, match=message):
        read(file)


def test_carpo_is_noisy_and_warns_of_its_variable_without_a_table():
    with pytest.warns(UserWarning, match="no table mentions 'N117'"):
        assert isinstance(read("bif/agrum_carpo.bif").cpts["N5"], ep.NoisyMax)


def test_display_names():
    assert read("dne/norsys_Asia.dnet").display_names["TbOrCa"] == "Tuberculosis\nor Cancer"
    assert read("net/hugin_family_out.net").display_names["C5"] == "F-out?"


@pytest.mark.parametrize("file", ["xdsl/noisy_CancerMAX.xdsl", "xdsl/genie_andes.xdsl", "xmlbif/weka_ABW.xml"])
def test_round_trips(file, tmp_path):
    net = read(file)
    ep.write(net, path := tmp_path / file.partition("/")[2])
    assert ep.read(path) == net
