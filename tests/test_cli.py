"""The command line, from arguments to the bytes written."""

import csv
import gzip
import io
import math
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import shared

import einpgm as ep
from einpgm.cli import main
from einpgm.cli.cases import Cases

COMMAND = [sys.executable, "-m", "einpgm"]
ROWS = "id,I,D\n007,i0,d0\n1.50,i0,\nNA,?,\n"
L1 = [0.513, 0.3886, 0.502336]  # Koller and Friedman's P(l1) given each row
LOG_EVIDENCE = [math.log(0.42), math.log(0.7), 0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Cases, "_batch_rows", lambda *_: 2)  # so that small files cross batches
    return tmp_path


@pytest.fixture
def run(capsys, folder):
    def run(command, rows=None, status=0):
        if rows is not None:
            (folder / "in.csv").write_bytes(rows.encode() if isinstance(rows, str) else rows)
        try:
            returned = main(command.split())
        except SystemExit as stop:
            returned = stop.code
        out, err = capsys.readouterr()
        assert returned == status, err
        return out, err

    return run


def columns(text):
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    return {name: [row[i] for row in rows] for i, name in enumerate(header)}


def close(cells, numbers):
    return list(map(float, cells)) == pytest.approx(numbers, abs=1e-12)


def test_csv_to_standard_output(run):
    out, err = run("marginals student -t L in.csv", ROWS)
    assert out.startswith("id,I,D,P(L=l0),P(L=l1),log_evidence\n007,i0,d0,0.48")
    table = columns(out)
    assert (table["id"], table["I"]) == (["007", "1.50", "NA"], ["i0", "i0", "?"])
    assert close(table["P(L=l1)"], L1) and close(table["log_evidence"], LOG_EVIDENCE)
    assert err == "einpgm: columns not used as evidence: 'id'\n"


def test_one_case_and_all_targets(run):
    table = columns(run("marginals student -e I=i0 -e D=d0")[0])
    assert len(table) == 12
    assert close(table["P(L=l1)"], [0.513]) and close(table["P(I=i0)"], [1])
    assert close(columns(run("marginals student")[0])["P(L=l1)"], [0.502336])


def test_findings_apply_to_every_row(run):
    table = columns(run("marginals student in.csv -e I=i0 -t L", "D\nd0\n?\nd0\n")[0])
    assert list(table) == ["D", "P(L=l0)", "P(L=l1)", "log_evidence"]
    assert close(table["P(L=l1)"], [0.513, 0.3886, 0.513])


def test_ignore_and_missing(run):
    out, err = run("marginals student in.csv -t L --ignore L --missing gone", "I,L\ni0,l0\ngone,l1\n,l1\n")
    assert close(columns(out)["P(L=l1)"], [0.3886, 0.502336, 0.502336])
    assert err == ""
    assert close(columns(run("marginals student in.csv --ignore i", "I,i\ni0,i1\n")[0])["P(L=l1)"], [0.3886])


def test_model_files_with_odd_states(run, folder):
    (folder / "m.bif").write_text("variable x {type discrete[2] {None, >=7};} probability (x) {table .2 .8;}")
    assert close(columns(run("marginals m.bif -e x=>=7")[0])["log_evidence"], [math.log(0.8)])
    assert close(columns(run("marginals m.bif in.csv", "x\nNone\n")[0])["log_evidence"], [math.log(0.2)])
    (folder / "m.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 3 1 1")
    assert close(columns(run("marginals m.uai in.csv", "0\n0\n1\n")[0])["P(1=1)"], [0.75, 0.5])
    assert close(columns(run("marginals m.uai -e 0=0")[0])["P(1=1)"], [0.75])


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("\ufeff" + ROWS, ""),
        (ROWS.replace("\n", "\r\n"), ""),
        (ROWS.replace("\n", "\r"), ""),
        (ROWS.rstrip("\n"), ""),
        ("\n" + ROWS.replace("\n", "\n\n"), ""),
        (ROWS.replace("\n", ",,\n"), ""),
        (ROWS.replace("i0", '"i0"').replace("I,D", " i , d"), ""),
        (ROWS.replace(",", ";"), ""),
        ("Survey,,\n,,\n" + ROWS, ""),
        ("I\n" + ROWS, "--header-line 2"),
        (ROWS.encode("utf-16"), "--encoding utf-16"),
        (ROWS.replace(",", ";"), "--delimiter ;"),
        (ROWS.replace(",", "\t"), "--delimiter tab"),
        (ROWS, "--backend numpy --memory-limit 1.5GiB"),
    ],
)
def test_csv_as_people_save_it(run, rows, options):
    table = columns(run(f"marginals student in.csv -t L {options}", rows)[0])
    assert table["id"] == ["007", "1.50", "NA"] and close(table["P(L=l1)"], L1)


def test_a_title_is_reported(run):
    assert "line 3; the text above it is left out: 'Survey'" in run("marginals student in.csv", "Survey\n\n" + ROWS)[1]


def test_quoted_cells_are_copied(run):
    table = columns(run("marginals student in.csv", '"a,\nb",I\n"one\r\ntwo",i0\n"5"", é",i1\n x ,i0\n')[0])
    assert table["a,\nb"] == ["one\r\ntwo", '5", é', " x "]


def test_formulas_are_copied_unless_the_output_is_for_a_spreadsheet(run):
    cells = ["=1+1", "@a", " +b", "-1-c", "-1.5e3", "-", "a=b", "007"]
    rows = "=note,I\n" + "".join(f"{cell},i0\n" for cell in cells)
    assert columns(run("marginals student in.csv", rows)[0])["=note"] == cells
    table = columns(run("marginals student in.csv --spreadsheet")[0])
    assert table["\ufeff'=note"] == ["'" + cell for cell in cells[:4]] + cells[4:]
    assert close(table["log_evidence"], [math.log(0.7)] * 8)


def test_a_blank_line_in_one_column_is_a_row(run):
    table = columns(run("marginals student in.csv -t L", "I\ni0\n\ni0\n")[0])
    assert close(table["P(L=l1)"], [0.3886, 0.502336, 0.3886])


@pytest.mark.parametrize("rows", ["I,D\n", "I,D"])
def test_header_only(run, rows):
    assert run("marginals student in.csv -t L", rows)[0] == "I,D,P(L=l0),P(L=l1),log_evidence\n"
    run("marginals student in.csv -t L -o out.parquet")
    assert pq.read_table("out.parquet").shape == (0, 5)


@pytest.mark.parametrize("text", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
def test_a_parquet_files_labels_come_out_as_they_went_in(run, text):
    table = pa.table({"I": pa.array(["i1", None, "i0", "", "i1"]).cast(text), "id": list("abcde")}, metadata={"a": "b"})
    pq.write_table(table, "in.parquet", row_group_size=3)
    for kind in "parquet", "arrow", "csv":
        run(f"marginals student in.parquet -t L -o out.{kind}")
        out = ep.read_table(f"out.{kind}")
        assert out["I"].to_pylist() == ["i1", "" if kind == "csv" else None, "i0", "", "i1"]
        assert float(out["P(L=l1)"][1].as_py()) == pytest.approx(L1[2])
    assert pq.read_schema("out.parquet").field("I").type == text
    assert pq.read_schema("out.parquet").metadata == {b"a": b"b"}


def test_parquet_keeps_its_columns_and_types(run):
    table = pa.table(
        {
            "id": [7, None, 9],
            "tags": [["a"], [], None],
            "I": pa.array(["i0", "i0", None]).dictionary_encode(),
            "D": ["d0", None, None],
        }
    )
    pq.write_table(table, "in.parquet", row_group_size=1)
    assert "'tags'" in run("marginals student in.parquet -o out.csv", status=1)[1]
    run("marginals student in.parquet -t L -o in.parquet")
    out = pq.read_table("in.parquet")
    assert out.select(range(4)).schema == table.schema
    assert out.select(range(4)).to_pydict() == table.to_pydict()
    assert close(out["P(L=l1)"].to_pylist(), L1)


def test_gzip_and_tabs_by_extension(run, folder):
    (folder / "in.TSV.gz").write_bytes(gzip.compress(ROWS.replace(",", "\t").encode()))
    run("marginals student in.TSV.gz -o out.csv.gz")
    assert close(columns(gzip.decompress((folder / "out.csv.gz").read_bytes()).decode())["P(L=l1)"], L1)


def test_impossible_rows_are_empty_and_counted_over_the_file(run):
    rows = "lung,either\nno,no\nyes,no\nno,no\nno,no\nyes,no\n"
    out, err = run("marginals asia in.csv -t asia", rows)
    assert out.splitlines()[2] == out.splitlines()[5] == "yes,no,,,-inf"
    assert err.count("\n") == 1 and "2 rows are impossible (rows 2, 5)" in err
    run("marginals asia in.csv -t asia -o out.parquet")
    assert pq.read_table("out.parquet")["P(asia=no)"].null_count == 2


@pytest.mark.parametrize(
    ("command", "rows", "message"),
    [
        ("student in.csv", ROWS + "4,i1,\n5,i7,\n", "row 5"),
        ("student in.csv", ROWS + ROWS, "row 4"),
        ("student in.csv", "a;b,c\n1;2,3\n", "--delimiter ','"),
        ("student in.csv", ROWS + "4,i1\n", "line 5: found 2 cells, but the header has 3"),
        ("student in.csv", "I\n" + ROWS, "line 2: found 3 cells, but the header has 1"),
        ("student in.csv", 'I,note\ni0,a\ni0,"open\ni1,b\n', "line 3: bad CSV"),
        ("student in.csv", 'I,note\ni0,"open\ni1,"b"\n', "line 2: bad CSV"),
        ("student in.csv", "I,I\ni0,i1\n", "2 columns are called 'I'"),
        ("student in.csv", "I,note\ni0,é\n".encode("latin-1"), "not UTF-8"),
        ("student in.csv", ROWS.encode("utf-16"), "not UTF-8"),
        ("student in.csv", "", "the file is empty"),
        ("student in.csv", "I,log_evidence\ni0,1\n", "already has the output's columns 'log_evidence'"),
        ("student in.csv", "a,b\n1,2\n", "'a'"),
        ("student in.csv -e S=s0", "a,b\n1,2\n", "no column matches"),
        ("student in.csv -t I", ROWS, "--ignore"),
        ("student in.csv -t Q", ROWS, "'Q'"),
        ("student in.csv -e I=i0", "i\ni0\n", "-e sets 'I', but so does the column 'i'"),
        ("student in.csv -e Q=i0", ROWS, "'Q'"),
        ("student in.csv -e S=s9", ROWS, "'s9'"),
        ("student in.csv --ignore idd", ROWS, "nearest name is 'id'"),
        ("student -e I=i0 -e I=i1", ROWS, "two states"),
        ("asia -e lung=yes -e either=no", ROWS, "zero"),
        ("student none.csv", ROWS, "none.csv: cannot be read: No such file"),
        ("student .", ROWS, "must be a file"),
        ("studnet in.csv", ROWS, "neither a file nor an embedded example"),
        ("none.bif in.csv", ROWS, "none.bif: cannot be read"),
    ],
)
def test_an_error_is_one_message_and_leaves_the_old_output(run, folder, command, rows, message):
    (folder / "out.csv").write_text("old")
    out, err = run(f"marginals {command} -o out.csv", rows, status=1)
    assert out == "" and err.startswith("einpgm: error: ") and err.count("\n") == 1
    assert message in err
    assert sorted(os.listdir()) == ["in.csv", "out.csv"] and (folder / "out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("output", "message"), [("out.xlsx", "unknown table format"), ("no/out.csv", "cannot be written")]
)
def test_bad_outputs(run, output, message):
    assert message in run(f"marginals student in.csv -o {output}", ROWS, status=1)[1]
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize(
    "options", ["-e I", "-e I=", "--memory-limit lots", "--delimiter ;;", "--backend x", "--header-line 1,5"]
)
def test_bad_options(run, options):
    assert options.split()[0] in run(f"marginals student {options}", status=2)[1].splitlines()[-1]


@pytest.mark.parametrize(
    "command",
    [
        "marginals student --delimiter ;",
        "marginals student --encoding cp1252",
        "marginals student --model-encoding cp1252",
        "map student -e I=i0 --missing i0",
        "partition student a.evid --header-line 2",
        "sample student in.parquet --delimiter ;",
        "marginals student in.csv -o out.parquet --spreadsheet",
        "partition student --uai --spreadsheet",
        "fit in.parquet -o a.bif --encoding cp1252",
        "fit in.csv -o a.bif --model-encoding cp1252",
        "fit in.csv -o a.bif --method chow-liu --score bdeu",
        "fit student in.csv -o a.bif --sample-size 0",
        "draw asia -o a.svg --structure --max-states 3",
    ],
)
def test_an_option_that_does_not_apply_is_an_error(run, command):
    option = [word for word in command.split() if word.startswith("--")][-1]
    assert f"{option} does not apply" in run(command, ROWS, status=2)[1]
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize(
    ("command", "rows"),
    [
        ("partition m.uai --uai -o m.uai", ""),
        ("partition m.uai --uai -o soft.csv", ""),
        ("partition m.uai -o hard.csv", ""),
        ("partition m.uai m.evid --uai -o ./m.evid", ""),
        ("map m.uai --query m.query --uai -o m.query", ""),
        ("convert m.uai m.uai", ""),
        ("draw m.uai -o soft.svg", ""),
        ("fit m.uai in.csv -o m.uai", "0\n1\n"),
        ("marginals student in.csv -o in.csv", "Survey\n" + ROWS),
        ("marginals student in.csv -o in.csv --header-line 2", "x,y,z\n" + ROWS),
        ("marginals student in.csv -o in.csv --spreadsheet", ROWS),
        ("marginals student in.csv -o in.csv", "I D\ni0 d0 // a note\n"),
    ],
)
def test_no_input_is_written_over(run, folder, command, rows):
    files = {"m.uai": FIELD, "m.evid": "1 2 0", "m.query": "1 0", "in.csv": rows}
    for name, text in files.items():
        (folder / name).write_text(text)
    os.symlink("m.uai", "soft.csv"), os.symlink("m.uai", "soft.svg"), os.link("m.uai", "hard.csv")
    assert "is the same file as the input" in run(command, status=1)[1]
    assert {name: (folder / name).read_text() for name in files} == files


def test_a_descriptor_is_written_where_it_stands(run, folder):
    with open("all.csv", "w") as file:
        os.symlink(f"/dev/fd/{file.fileno()}", "link.csv")
        print("before", file=file, flush=True)
        run(f"partition student -o /dev/fd/{file.fileno()}")
        run("partition student -o link.csv")
        print("after", file=file)
    assert (folder / "all.csv").read_text() == "before\n" + "log_partition\n0.0\n" * 2 + "after\n"


def test_standard_output_is_appended_to_unless_it_is_the_input(folder):
    (folder / "in.csv").write_text(ROWS)
    (folder / "all.csv").write_text("old\n")
    for name, options, status in ("all.csv", ["-o", "/dev/stdout"], 0), ("in.csv", [], 1):
        with open(name, "a") as file:
            assert subprocess.call([*COMMAND, "partition", "student", "in.csv", *options], stdout=file) == status
    assert (folder / "all.csv").read_text().startswith("old\nid,I,D,") and (folder / "in.csv").read_text() == ROWS


def test_a_protected_file_is_not_replaced(run, folder, monkeypatch):
    (folder / "out.csv").write_text("old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # since the superuser may write to any file
    assert "Permission denied" in run("marginals student -o out.csv", status=1)[1]
    assert (folder / "out.csv").read_text() == "old"


def test_signal_handlers_are_left_as_they_were(run, monkeypatch):
    during, before = [], signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as under nohup
    monkeypatch.setattr("einpgm.cli.verbs.explain", lambda _: during.append(signal.getsignal(signal.SIGHUP)))
    try:
        run("explain student")
        assert during == [signal.SIG_IGN] and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGHUP, before)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run, "explain student").result()


def test_the_encoding_of_a_model(run, folder):
    text = "variable x {type discrete[2] {très, peu};} probability (x) {table .2 .8;}"
    (folder / "m.bif").write_bytes(text.encode("cp1252"))
    assert "--model-encoding 'cp1252'" in run("marginals m.bif", status=1)[1]
    assert "P(x=très)" in run("marginals m.bif --model-encoding cp1252")[0]
    run("convert m.bif a.net --encoding cp1252")
    assert ep.read("a.net").states == {"x": ("très", "peu")}


@pytest.mark.parametrize("model", ["m.bif", ""])
def test_fit_weighs_a_netica_case_file(run, folder, model):
    (folder / "m.bif").write_text("variable x {type discrete[2] {a, b};} probability (x) {table .5 .5;}")
    err = run(f"fit {model} in.csv --prior 0 -o a.bif", "IDnum x NumCases\n1 a 90\n2 b 10\n")[1]
    assert ep.read("a.bif").variables == ("x",) and close(ep.read("a.bif").tables["x"], [0.9, 0.1]) and not err


def test_an_empty_cell_stays_missing_in_fit(run):
    run("fit in.csv --missing gone --max-parents 0 -o a.bif", "x,y\na,c\nb,d\n,c\ngone,d\n")
    assert ep.read("a.bif").states["x"] == ("a", "b")


def test_replacing_a_file_keeps_its_mode_and_its_links(run, folder):
    (folder / "real.csv").touch(mode=0o600)
    (folder / "link.csv").symlink_to("real.csv")
    run("marginals student in.csv -o link.csv", ROWS)
    assert (folder / "link.csv").is_symlink() and (folder / "real.csv").stat().st_mode & 0o777 == 0o600
    assert close(columns((folder / "real.csv").read_text())["P(L=l1)"], L1)


def test_explain(run):
    net = ep.example("student")
    assert run("explain student")[0] == f"{ep.explain(net, rows=1)}\n"
    plan = ep.explain(net, targets=["L"], observed=["I", "S"], gappy=["D"], rows=3)
    assert run("explain student -t L --observed I -e S=s0 --gappy D --rows 3")[0] == f"{plan}\n"
    assert run("explain student in.csv -t L -e S=s0", "I,D\ni0,d0\ni1,d0\ni0,\n")[0] == f"{plan}\n"


def test_version(run):
    assert run("--version")[0].startswith("einpgm 0.")


def test_pandas_is_not_needed(folder):
    (folder / "in.csv").write_text(ROWS)
    code = """if True:
        import sys
        class NoPandas:
            def find_spec(self, name, *_):
                if name == "pandas":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, NoPandas())
        from einpgm.cli import main
        sys.exit(main("marginals student in.csv -e S=s0 -o out.parquet".split()))
    """
    subprocess.run([sys.executable, "-c", code], check=True)
    assert pq.read_table("out.parquet").num_rows == 3


def test_a_closed_pipe_is_quiet(folder):
    (folder / "in.csv").write_text("I\n" + "i0\n" * 20_000)
    command = [*COMMAND, "marginals", "student", "in.csv", "--backend", "numpy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"I,P(D=d0)")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_no_file(folder, stop):
    (folder / "in.csv").write_text("I\n" + "i0\n" * 5_000_000)
    command = [*COMMAND, "marginals", "student", "in.csv", "--backend", "numpy", "-o", "out.csv"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(p.stat().st_size for p in folder.glob(".*.partial")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert (process.stderr.read(), process.wait()) == (b"einpgm: error: interrupted.\n", 130)
    assert os.listdir() == ["in.csv"]


FIELD = "MARKOV 3 2 2 2 2 2 0 1 1 2 4 35 0 32 33 2 1 3"  # Z = 400; the MPE has 0=0, though the mode of 0 is 1
CONTRADICTION = "id,lung,either\n1,yes,yes\n2,no,no\n3,yes,no\n"


def test_map(run, folder):
    (folder / "m.uai").write_text(FIELD)
    table = columns(run("map m.uai")[0])
    assert close(table.pop("log_score"), [math.log(105)])
    assert table == {"MAP(0)": ["0"], "MAP(1)": ["0"], "MAP(2)": ["1"]}
    out, err = run("map asia in.csv -t smoke", CONTRADICTION)
    assert out.startswith("id,lung,either,MAP(smoke),log_score\n") and "1 row is impossible (row 3)" in err
    assert columns(out)["MAP(smoke)"] == ["yes", "no", ""]
    assert close(columns(out)["log_score"], [math.log(0.05), math.log(0.495 * 0.9896), -math.inf])
    assert run("map asia in.csv -t smoke", "lung\n")[0] == "lung,MAP(smoke),log_score\n"


def test_partition(run, folder):
    (folder / "m.uai").write_text(FIELD)
    out, err = run("partition m.uai in.csv", "id,0,1\na,,\nb,1,\nc,0,1\n")
    assert close(columns(out)["log_partition"], [math.log(400), math.log(260), -math.inf])
    assert err == "einpgm: columns not used as evidence: 'id'\n"
    assert run("partition m.uai -e 0=0 -e 1=1")[0] == "log_partition\n-inf\n"


def test_samples_are_seeded_and_can_be_fed_back(run, monkeypatch):
    monkeypatch.setattr(Cases, "_batch_rows", lambda *_: 1500)
    command = "sample student -n 4000 -e I=i0 -e D=d0 --seed "
    out = run(command + "1")[0]
    table = columns(out)
    assert list(table) == list("DIGSL") and table["I"] == ["i0"] * 4000
    assert table["L"].count("l1") / 4000 == pytest.approx(0.513, abs=0.03)
    assert table["G"][:1500] != table["G"][1500:3000]
    assert out == run(command + "1")[0] != run(command + "2")[0]
    assert len(columns(run("partition student in.csv", out)[0])["log_partition"]) == 4000


@pytest.mark.parametrize("batch", [2, 6, 100])
def test_samples_for_each_row(run, monkeypatch, batch):
    monkeypatch.setattr(Cases, "_batch_rows", lambda *_: batch)
    _, err = run("sample asia in.csv -n 3 -o out.parquet", CONTRADICTION)
    table = pq.read_table("out.parquet").to_pydict()
    assert list(table)[:5] == ["id", "lung", "either", "draw", "sample(asia)"]
    assert (table["id"], table["draw"]) == (list("111222333"), [1, 2, 3] * 3)
    assert table["sample(lung)"] == ["yes"] * 3 + ["no"] * 3 + [None] * 3
    assert table["sample(tub)"][3:6] == ["no"] * 3 and "1 row is impossible (row 3)" in err
    assert run("sample asia in.csv -n 3 -t tub", "lung\n")[0] == "lung,draw,sample(tub)\n"


def test_uai_results(run, folder):
    for name, text in {"m.uai": FIELD, "m.evid": "1 2 0", "m.query": "1 0"}.items():
        (folder / name).write_text(text)
    task, *cells = run("marginals m.uai m.evid --uai")[0].split()
    assert task == "MAR" and close(cells, [3, 2, 0.35, 0.65, 2, 0.67, 0.33, 2, 1, 0])
    task, *cells = run("partition m.uai m.evid --uai")[0].split()
    assert task == "PR" and close(cells, [2])
    assert run("map m.uai m.evid --uai")[0] == "MAP\n3 0 0 0\n"
    assert run("map m.uai -t 2 -t 0 --uai")[0] == "MMAP\n2 2 1 0 1\n"
    run("map m.uai m.evid --query m.query --uai -o m.MMAP")
    assert (folder / "m.MMAP").read_text() == "MMAP\n1 0 1\n"
    assert "every variable" in run("marginals m.uai --query m.query --uai", status=1)[1]
    assert "is a table" in run("map m.uai in.csv --uai", "0\n1\n", status=1)[1]
    assert "so does m.evid" in run("map m.uai m.evid -e 2=1", status=1)[1]
    assert "not allowed with" in run("map m.uai -t 0 --query m.query", status=2)[1]


def test_published_uai_marginals(capsys):
    model, evidence, answer = (shared(f"uai/mar/Promedus_24.uai.{end}") for end in ("gz", "evid", "MAR"))
    assert main(["marginals", str(model), str(evidence), "--uai"]) == 0
    ours, theirs = capsys.readouterr().out.split(), answer.read_text().split()
    assert ours[0] == theirs[0]
    assert list(map(float, ours[1:])) == pytest.approx(list(map(float, theirs[1:])), abs=1e-5)


@pytest.mark.parametrize("kind", ["csv", "parquet", "arrow"])
def test_only_the_chosen_columns_are_copied(kind, run, folder):
    run(f"partition student in.csv -o all.{kind}", "id,note,I,D\n007,a,i0,d0\n1.50,b,i0,\nNA,c,?,\n")
    for option, kept in ("--answers-only", []), ("--keep note --keep id", ["note", "id"]):
        run(f"marginals student all.{kind} -t L {option} -o out.{kind}")
        table = ep.read_table(f"out.{kind}").to_pydict()
        assert list(table) == [*kept, "P(L=l0)", "P(L=l1)", "log_evidence"]
        assert list(map(float, table["P(L=l1)"])) == pytest.approx(L1)
    assert table["id"] == ["007", "1.50", "NA"]
    assert len(run(f"sample student all.{kind} -n 2 --answers-only")[0].splitlines()) == 7
    assert "same file" in run(f"marginals student all.{kind} --answers-only -o all.{kind}", status=1)[1]
    assert "'id'" in run(f"marginals student all.{kind} --keep idd", status=1)[1]


def test_a_misspelt_column_is_refused_though_it_is_not_copied(run):
    pq.write_table(pa.table({"smoke": ["yes"], "xrays": ["yes"]}), "in.parquet")
    assert "holds states of 'xray'" in run("marginals asia in.parquet --answers-only", status=1)[1]


def test_an_arrow_file_takes_batches_with_different_dictionaries(run):
    pq.write_table(pa.table({"I": pa.array(["i0", "i0", "i1"]).dictionary_encode()}), "in.parquet", row_group_size=2)
    run("partition student in.parquet -o out.feather")
    assert ep.read_table("out.feather")["I"].to_pylist() == ["i0", "i0", "i1"]
