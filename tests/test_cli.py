"""The command, as a user runs it."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from importlib.resources import files

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastclf import load
from fastclf.cli import main
from fastclf.io import read_table
from fastclf.model_selection.catalogue import MODELS

PENGUINS = (files("fastclf.datasets") / "penguins.csv").read_text()


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.csv").write_text(PENGUINS)

    def run(line, status=0):
        try:
            found = main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        out, err = capfd.readouterr()
        assert found == status, err
        return err if status else out

    return run


def test_compare_save_predict_evaluate_inspect(run, tmp_path):
    ranking = json.loads(run("compare p.csv --target species --save m --report r.html --json"))
    assert ranking["failures"] == {} and len(ranking["models"]) == 10
    assert ranking["models"][0]["accuracy"] > 0.98
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") >= 4 and "http" not in page.replace("http-equiv", "")
    rows = list(csv.DictReader(io.StringIO(run("predict m p.csv --id species"))))
    share = sum(row["species"] == row["prediction"] for row in rows) / 344
    assert json.loads(run("evaluate m p.csv -t species --json"))["accuracy"] == share > 0.98
    assert json.loads(run("inspect m --json"))["columns"]["sex"] == "category"
    assert "Biscoe (100%)" in run("describe p.csv -t species")


@pytest.mark.parametrize("name", MODELS)
def test_train_every_model(run, name):
    assert "Adelie, Chinstrap, Gentoo" in run(f"train p.csv -t species -m {name} -o m --progress")
    accuracy = json.loads(run("evaluate m p.csv -t 0 --json"))["accuracy"]
    assert accuracy > (0.4 if name == "baseline" else 0.95)


def test_parameters_costs_and_streams(run):
    run(
        "train p.csv -t 0 -m forest -p n_estimators=3 -p bootstrap=no -o m "
        "--cost '0,1,1;9,0,9;1,1,0'"
    )
    model = load("m")
    assert (len(model.estimator_.trees_), model.estimator.bootstrap, model.cost_[1, 0]) == (
        3,
        False,
        9,
    )
    row = json.loads(run("predict m p.csv --probabilities --json").splitlines()[0])
    assert row["prediction"] == "Adelie" and row["probability_Adelie"] == 1
    run("train p.csv -t species -m sgd --stream --epochs 20 -o m")
    assert json.loads(run("evaluate m p.csv -t species --json"))["accuracy"] > 0.95


def test_another_spelling_gives_the_same_model_file(run, tmp_path):
    messy = "Penguins\n\n" + PENGUINS.replace(",", ";").replace(".", ",").replace("9\n", "9\n\n")
    (tmp_path / "q.csv").write_bytes(messy.replace("\n", "\r\n").encode("utf-8-sig"))
    for name in "pq":
        run(f"train {name}.csv -t species -m logistic -o {name}.fclf")
    assert (tmp_path / "p.fclf").read_bytes() == (tmp_path / "q.fclf").read_bytes()


def test_text_stays_text(run, tmp_path):
    rows = [("@id", "<b>x</b>", "y")] + [
        ("-1", 0, "=1+1"),
        ("+A1;=B1", 1, "<script>"),
        ("7", 2, "-1"),
    ] * 9
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    run("compare t.csv -t y --drop @id --models tree --save m --report r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<script>" not in page and "<b>" not in page
    out = run("predict m t.csv --id @id").splitlines()
    assert list(csv.reader(out[:4])) == [
        ["'@id", "prediction"],
        ["-1", "'=1+1"],
        ["'+A1;=B1", "<script>"],
        ["7", "-1"],
    ]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("compare p.csv -t speces", 1, "Did you mean 'species'?"),
        ("compare absent.csv -t y", 1, "absent.csv: No such file"),
        ("compare p.csv -t sex", 1, "set --missing"),
        ("compare p.csv", 2, "--target"),
        ("compare p.csv -t species --save absent/m", 2, "check its folder"),
        ("train p.csv -t species -m tree -o p.csv", 1, "would be overwritten"),
        ("train p.csv -t species -m wood -o m", 1, "Choose from"),
        ("train p.csv -t species -m tree -p depth=2 -o m", 1, "'depth'"),
        ("train p.csv -t species -m tree --cost 0,1 -o m", 1, "cost"),
        ("train p.csv -t species -m tree --stream -o m", 1, "cannot learn in batches"),
        ("inspect p.csv", 1, "not a fastclf model"),
    ],
)
def test_an_error_is_one_line(run, tmp_path, line, status, message):
    (error,) = run(line, status).splitlines()
    assert message in error
    assert (tmp_path / "p.csv").read_text() == PENGUINS


def test_a_failed_prediction_keeps_the_old_output(run, tmp_path):
    run("train p.csv -t species -m tree -o m")
    (tmp_path / "bad.csv").write_text(PENGUINS.replace("3250", "heavy", 1))
    (tmp_path / "out.csv").write_text("old")
    assert "'heavy' in row 2, column 'body_mass_g'" in run("predict m bad.csv -o out.csv", 1)
    assert (tmp_path / "out.csv").read_text() == "old"


def test_through_pipes(run):
    run("train p.csv -t species -m tree -o m")
    command = [sys.executable, "-m", "fastclf", "predict", "m", "-"]
    done = subprocess.run(command, input=PENGUINS, capture_output=True, text=True, check=True)
    assert done.stdout == run("predict m p.csv")


def test_a_sparse_file_serves_every_command(run, tmp_path):
    (tmp_path / "s").write_text("".join(f"+1 1:{k}\n-1 2:{k}\n" for k in range(1, 60)))
    run("train s -t label -m boosting -o m")
    assert run("predict m s --id label").splitlines()[:3] == ["label,prediction", "+1,+1", "-1,-1"]
    assert json.loads(run("compare s -t 0 --models boosting,tree --json"))["failures"] == {}
    assert json.loads(run("describe s -t 0 --json"))[0]["max"] == 59
    assert "do not apply" in run("train s -t 0 -m tree --drop x1 -o m", 1)


def test_boosting_says_why_it_takes_no_text(run, tmp_path):
    lines = (f"{k % 2},see you at home {k}\n" for k in range(40))
    (tmp_path / "t.csv").write_text("y,text\n" + "".join(lines))
    assert "cannot learn from free text" in run("train t.csv -t y -m boosting -o m", 1)


def test_a_short_stream_gets_enough_epochs(run):
    run("train p.csv -t species --drop species -m mlp --stream -o m")
    assert json.loads(run("evaluate m p.csv -t species --json"))["accuracy"] > 0.99


def test_the_command_leaves_pandas_unloaded(run):
    script = "import sys; from fastclf.cli import main; sys.exit(main() or 'pandas' in sys.modules)"
    moments = pa.array([7] * 344, pa.timestamp("ns"))
    pq.write_table(read_table("p.csv").append_column("at", moments), "p.parquet")
    for line in "train p.csv -t 0 -m logistic -o m", "predict m p.parquet --id at --json":
        subprocess.run([sys.executable, "-c", script, *line.split()], check=True)


def test_the_winner_is_saved_though_the_output_is_closed(run, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    line = "-u -m fastclf compare p.csv -t 0 --models tree --save m"
    subprocess.run([sys.executable, *line.split()], stdout=writing, check=False)
    os.close(writing)
    assert load(tmp_path / "m").classes_.size == 3
