"""A table reads the same however it was saved, or says what is unclear."""

import datetime as dt
import gzip
import re

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from fastclf import DecisionTreeClassifier, LogisticRegression, make_pipeline
from fastclf.exceptions import FileWarning
from fastclf.io import iter_batches, read_table
from fastclf.preprocessing import TableEncoder
from fastclf.text import TextVectorizer

CLEAN = """mass,town,day,zip,sick
1234.5,Köln,2021-03-14,02134,yes
0.25,Paris,2021-04-01,10115,no
,Köln,2021-05-02,02134,yes
-7.75,,2021-05-03,10115,no
3.5,Paris,,02134,no
"""
EXPECTED = {
    "mass": [1234.5, 0.25, None, -7.75, 3.5],
    "town": ["Köln", "Paris", "Köln", None, "Paris"],
    "day": [dt.datetime(2021, *day) for day in [(3, 14), (4, 1), (5, 2), (5, 3)]] + [None],
    "zip": ["02134", "10115", "02134", "10115", "02134"],
    "sick": ["yes", "no", "yes", "no", "no"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "groups of thousands": GERMAN.replace("1234", "1.234"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": f"Patients, by town\n\n{CLEAN}",
    "padded title": f"Patients;;;;\n;;;;\n{GERMAN}",
    "Excel's hint": f"sep=;\n{GERMAN}",
    "blank rows": CLEAN.replace("yes\n", "yes\n\n,,,,\n  \n"),
    "separators at the ends": CLEAN.replace("\n", ",\n"),
    "no last line end": CLEAN.rstrip(),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "missing marks": CLEAN.replace("\n,", "\n?,").replace(",,", ",NA,"),
    "day first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return write


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving(write, form):
    assert read_table(write(SAVED[form])).to_pydict() == EXPECTED


def test_gzip_parquet_and_xlsx(write, tmp_path):
    pq.write_table(pa.table(EXPECTED), tmp_path / "t.parquet")
    book = openpyxl.Workbook()
    for row in [["Patients"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    for name in "t.parquet", "t.xlsx", write(gzip.compress(CLEAN.encode()), "t.csv.gz"):
        assert read_table(tmp_path / name).to_pydict() == EXPECTED
    book.copy_worksheet(book.active)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="Set `sheet`"):
        read_table(tmp_path / "t.xlsx")
    assert len(read_table(tmp_path / "t.xlsx", sheet="Sheet Copy")) == 5


def test_arff(write):
    text = "% note\n@RELATION r\n@ATTRIBUTE a\tREAL\n@attribute 'b c' {1, 2}\n@DATA\n0.5, 2\n?,1\n"
    X, y = read_table(write(text, "t.arff"), "b c")
    assert (X.to_pydict(), y.tolist()) == ({"a": [0.5, None]}, [2, 1])


def test_libsvm(write):
    path = write("+1 1:0.5 3:-2 # note\n\n-1 qid:4 2:1e1 \n-1\n", "heart")
    X, y = read_table(path, "label")
    assert (X.toarray().tolist(), y.tolist()) == (
        [[0.5, 0, -2], [0, 10, 0], [0, 0, 0]],
        ["+1", "-1", "-1"],
    )
    assert read_table(path).column_names == ["label", "x1", "x2", "x3"]
    assert [part.shape for part, _ in iter_batches(path, 0, batch_size=2)] == [(2, 3), (1, 3)]
    model = LogisticRegression().fit(X, y)
    assert read_table(write("1 1:1 9:1\n"), model=model).shape == (1, 3)
    with pytest.raises(ValueError, match="first_index"):
        read_table(write("1 0:1\n"))
    with pytest.raises(ValueError, match="line 2 is not"):
        read_table(write("1 1:1\n1 1:x\n"), format="libsvm")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,a\n2.5,b\n3.5,a\n",
        "p,x\ne,y\np,x\ne,y\n",
        'ham\t"Hi" he said\nspam\t"win now\nham\tfine\nham\tbye"\n',
        "1 2.5 0\n3 4.5 1\n",
    ],
)
def test_without_a_header_no_row_is_lost(write, text):
    table = read_table(write(text))
    assert (len(table), table.column_names[:2]) == (text.count("\n"), ["x0", "x1"])


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("a,b\nc,d\n", "may be a header or data", {"header": True}),
        ("a;b\n1,234;x\n2,345;y\n", "'1,234' may have decimals or thousands", {"decimal": ","}),
        ("a;b\n1.234;x\n2.345;y\n", "Set `decimal`", {"decimal": "."}),
        ("a,b\n01/02/2021,1\n03/04/2021,2\n", "ambiguous date", {"date_order": "dmy"}),
        ('a,b\n1,"x\n2,"y\n3,z\n', "line 2 opens a quote", {"quote": ""}),
        ("a,a\n1,2\n", "'a' twice", {"names": ["a", "b"]}),
        ("a,b\n1,2\n3,4\n5\n", "line 4 has 1 cell", None),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cell", None),
        ("", "no rows", None),
    ],
)
def test_what_is_unclear_is_named(write, text, message, options):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read_table(write(text))
    if options:
        assert len(read_table(write(text), **options)) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("text", "message", "shape"),
    [
        ("| note\n1,2,a\n3,4,b\n5,6,a\n", "Skipped 1 line", (3, 2)),
        ("a,b,y\nu,1,p\nv,2,q\nTotal,3,\n", "last row", (2, 2)),
        (",a,y\n0,5,p\n1,6,q\n", "no name in the header", (2, 1)),
        ("a,y\n1,Yes\n2,yes\n", "both 'Yes' and 'yes'", (2, 1)),
        ("a,y\n1,yes.\n2,yes\n", "both 'yes.' and 'yes'", (2, 1)),
        ("a,y\n1,n\u00e9\n2,ne\u0301\n", r"both 'n\\xe9' and", (2, 1)),
        ("a,y\n" + "".join(f"1,{k}\n" for k in range(30)), "another label", (30, 1)),
        (
            "a,y\n" + "".join(f"{k},p\n" for k in range(30)) + "oops,q\n",
            "'oops' in row 30",
            (31, 1),
        ),
    ],
)
def test_what_is_left_out_or_odd_is_said(write, text, message, shape):
    with pytest.warns(FileWarning, match=message):
        assert read_table(write(text), -1)[0].shape == shape


@pytest.mark.parametrize("labels", [[1, 2], ["+1", "-1"], ["TRUE", "FALSE"], ["01", "1.50"]])
def test_labels_are_as_written(write, labels):
    assert read_table(write("a,y\n1,{}\n2,{}\n".format(*labels)), "y")[1].tolist() == labels


def test_bad_targets(write):
    with pytest.raises(ValueError, match="Did you mean 'sick'"):
        read_table(write(CLEAN), "sik")
    with pytest.raises(ValueError, match="no label in row 3, column 'town'"):
        read_table(write(CLEAN), "Town")
    with pytest.raises(ValueError, match="measurements"):
        read_table(write("a,y\n" + "".join(f"1,{k}.5\n" for k in range(30))), "y")


def test_the_model_decides_the_types(write):
    X, y = read_table(write("code,size cm,y\n" + "1,1.5,a\n2,1.5,b\nX,2.5,c\n" * 3), "y")
    model = DecisionTreeClassifier().fit(X, y)
    for text in "Size_CM;extra;CODE\n1,5;u;2\n1,5;v;1\n2,5;w;x\n", "2,1.5\n1,1.5\nX,2.5\n":
        assert model.predict(read_table(write(text), model=model)).tolist() == ["b", "a", "c"]
    assert read_table(write("code,size cm,y\n1,,a.\n"), "y", model=model)[1].tolist() == ["a"]
    with pytest.raises(ValueError, match="'big' in row 1, column 'size cm'"):
        read_table(write("code,size cm\n1,2\n1,big\n"), model=model)


def test_batches_add_up_to_the_table(write, tmp_path):
    path = write(GERMAN + GERMAN.partition("\n")[2] * 20)
    batches = iter_batches(path, "sick", batch_size=40)
    assert [len(y) for _, y in batches] == [40, 40, 25]
    assert pa.concat_tables(X for X, _ in batches).equals(read_table(path, "sick")[0])
    array = np.arange(30.0).reshape(10, 3)
    np.save(tmp_path / "t.npy", np.asfortranarray(array))
    parts = list(iter_batches(tmp_path / "t.npy", -1, batch_size=4))
    assert_array_equal(np.vstack([np.column_stack(part) for part in parts]), array)


def test_a_model_from_python_reads_its_columns_from_a_file(write):
    model = DecisionTreeClassifier().fit({"1": [0, 0], "smokes": [False, True]}, ["a", "b"])
    table = read_table(write("smokes,1\nTRUE,0\nfalse,0\n"), model=model)
    assert model.predict(table).tolist() == ["b", "a"]
    with pytest.raises(ValueError, match="no column '1'"):
        read_table(write("smokes,2\ntrue,0\n"), model=model)
    texts = make_pipeline(TextVectorizer(), LogisticRegression()).fit(["911", "ok"], ["a", "b"])
    assert texts.predict(read_table(write("text\n911\n"), model=texts)).tolist() == ["a"]


DATED = "day,y\n2023-02-05,a\n2023-02-25,a\n2023-05-02,b\n2023-06-01,b\n"
SERIAL = "day,y\n44962,a\n44982,a\n45048,b\n45078,b\n"


@pytest.fixture(params=["tree", "encoder"])
def dated_model(request, write):
    encoded = make_pipeline(TableEncoder(), DecisionTreeClassifier())
    return (encoded[-1] if request.param == "tree" else encoded).fit(*read_table(write(DATED), "y"))


@pytest.mark.parametrize("form", [r"\3/\2/\1", r"\2/\3/\1", r"\3.\2.\1"])
def test_a_new_file_settles_the_order_of_its_own_dates(write, dated_model, form):
    path = write(re.sub(r"(\d{4})-(\d\d)-(\d\d)", form, DATED))
    assert dated_model.predict(read_table(path, model=dated_model)).tolist() == list("aabb")
    with pytest.raises(ValueError, match="ambiguous date"):
        read_table(write("day\n05/02/2023\n"), model=dated_model)


def test_serial_numbers_for_dates_are_named(write, tmp_path, dated_model):
    pq.write_table(pa.table({"day": [44962.5]}), tmp_path / "t.parquet")
    for path in write(SERIAL), tmp_path / "t.parquet":
        with pytest.raises(ValueError, match=r"'44962.*column 'day'.*serial number"):
            read_table(path, model=dated_model)


def test_dates_and_serial_numbers_do_not_mix(write):
    with pytest.raises(ValueError, match=r"'44962' in row 4.*serial number"):
        read_table(write(DATED + SERIAL.partition("\n")[2]))
    model = DecisionTreeClassifier().fit(*read_table(write(SERIAL), "y"))
    with pytest.raises(ValueError, match=r"not a number but a date.*serial numbers"):
        read_table(write(DATED), model=model)
    with pytest.raises(ValueError, match=r"row 1, column 'day'.*serial number"):
        TableEncoder().fit(read_table(write(DATED))).transform(
            {"day": [None, 44962], "y": ["a"] * 2}
        )


def test_an_accountants_negatives(write):
    text = 'a,b,grade\n(1.5),"1,234.50-",2-\n2,($3.00),1\n-4,7,3\n'
    expected = {"a": [-1.5, 2, -4], "b": [-1234.5, -3, 7], "grade": ["2-", "1", "3"]}
    assert read_table(write(text)).to_pydict() == expected


def test_compression_goes_by_content(write):
    for path in write(gzip.compress(CLEAN.encode())), write(CLEAN, "t.csv.gz"):
        assert read_table(path).to_pydict() == EXPECTED


def test_the_encoding_is_found_from_the_whole_first_megabyte(write):
    text = "a,b\n" + "1,plain\n" * 50_000 + "2,Köln\n"
    assert read_table(write(text.encode("cp1252")))["b"][-1].as_py() == "Köln"


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    for sheet, rows in [
        (book.active, [["About"], ["These are patients."]]),
        (book.create_sheet(), [["a", "y"], [1, "p"], [2, "q"]]),
    ]:
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").column_names == ["a", "y"]
    for row in ["column", "meaning"], ["a", "age"]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", "y")[1].tolist() == ["p", "q"]


def test_options_as_people_type_them(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    write(CLEAN)
    assert "zip" not in read_table("~/table.csv", drop="zip").column_names
    with pytest.raises(TypeError, match=r"no option 'sep', only .*separator"):
        read_table("~/table.csv", sep=",")
