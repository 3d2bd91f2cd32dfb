"""Parsing in blocks, numbers included, gives what reading the whole file as text gives."""

import warnings

import numpy as np
import pyarrow as pa
import pytest

from fastclf.io import batching, blocks, delimited, iter_batches, read_table

N_ROWS = 700  # more than the parser looks at beforehand
COLUMNS = {
    "whole": lambda k: str(k % 97 - 20),
    "real": lambda k: f"{k / 7:.4f}",
    "thousandths": lambda k: f"{1 + k / 1000:.3f}",
    "word": lambda k: ["red", "NA", "none", ""][k % 4],
    "y": lambda k: ["01", "1.50"][k % 2],
}
ODD_CELLS = ["", "NA", " ?", "-", "007", "2.50", "+5", " 6 ", "x", "$5", "1e3", '"8"', '"a\nb"']
ODD_LINES = ["", "  ", ",,,,", " , ,,,", "NA,NA,NA,NA,NA", "1,2", '1,2,3,"x,1', "Total,1,2,,"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BATCH_BYTES", 4000)
    monkeypatch.setattr(batching, "BATCH_BYTES", 4000)


def lines(change=None):
    rows = [[cell(k) for cell in COLUMNS.values()] for k in range(N_ROWS)]
    if change:
        row, column, rows[row][column] = change
    return [",".join(row) for row in [COLUMNS, *rows]]


def outcome(read):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = read()
        except ValueError as error:
            return str(error)
    return table.schema, table.to_pydict(), [str(warning.message) for warning in caught]


def as_text(monkeypatch, path):
    def refuse(*_):
        raise blocks.Tangled(0)

    with monkeypatch.context() as patch:
        patch.setattr(blocks.Parser, "whole", refuse)
        return outcome(lambda: read_table(path))


@pytest.mark.parametrize("cell", ODD_CELLS)
@pytest.mark.parametrize("is_german", [False, True])
def test_an_odd_cell_anywhere(tmp_path, monkeypatch, cell, is_german):
    for row, column in (0, 0), (550, 0), (550, 1), (699, 2), (600, 3):
        text = "\n".join(lines((row, column, cell)))
        (path := tmp_path / "t.csv").write_text(
            text.replace(",", ";").replace(".", ",") if is_german else text
        )
        assert outcome(lambda path=path: read_table(path)) == as_text(monkeypatch, path)


@pytest.mark.parametrize("line", ODD_LINES)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_an_odd_line_anywhere(tmp_path, monkeypatch, line, end):
    for at in (N_ROWS + 1,) if "Total" in line else (5, 600, N_ROWS + 1):
        content = lines()
        content.insert(at, line)
        (path := tmp_path / "t.csv").write_bytes((end.join(content) + end).encode("utf-8-sig"))
        expected = as_text(monkeypatch, path)
        assert outcome(lambda path=path: read_table(path)) == expected
        assert outcome(lambda path=path: pa.concat_tables(iter_batches(path))) == expected
        assert isinstance(expected, str) == (line in ("1,2", '1,2,3,"x,1'))


@pytest.mark.parametrize("change", [(600, 3, '"a\nb"'), (600, 1, "$5"), (600, 0, "0.5")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_batches_go_on_after_a_late_surprise(tmp_path, change, encoding):
    (path := tmp_path / "t.csv").write_text("Tïtle\n" + "\n".join(lines(change)), encoding)
    X, y = read_table(path, "y")
    parts, labels = zip(*iter_batches(path, "y", batch_size=333), strict=True)
    assert [row for part in parts for row in part.to_pylist()] == X.to_pylist()
    assert np.concatenate(labels).tolist() == y.tolist() == ["01", "1.50"] * 350


def test_a_late_stray_in_a_stream_is_named(tmp_path):
    (path := tmp_path / "t.csv").write_text("\n".join(lines((600, 1, "x"))))
    with pytest.raises(ValueError, match="'x' in row 600, column 'real'"):
        list(iter_batches(path))


def test_numbers_are_in_one_piece_even_if_the_rows_were_underestimated(tmp_path):
    with pa.output_stream(path := tmp_path / "t.csv.gz") as file:
        file.write("\n".join(lines() + lines()[1:] * 9).encode())
    table = read_table(path)
    assert table["real"].num_chunks == 1
    assert table["real"].to_pylist() == [round(k / 7, 4) for k in range(N_ROWS)] * 10


def test_a_number_that_stands_for_a_missing_value(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1, -999\n-999,2.5\n")
    assert read_table(path, missing=["-999"]).to_pydict() == {"a": [1, None], "b": [None, 2.5]}


def streamed(path):
    return [row for part in iter_batches(path) for row in part.to_pylist()]


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("note", ["plain", '"two\nlines"'])
@pytest.mark.parametrize("late", ["1,500", "1,5"])
def test_whole_numbers_settle_no_decimal_mark(tmp_path, separator, note, late):
    rows = [["a", "b", "note"], *([str(k), str(k), "plain"] for k in range(2000))]
    rows[2][2], rows[900][1], rows[1900][0] = note, "0,25", late
    (path := tmp_path / "t.csv").write_text("\n".join(map(separator.join, rows)))
    assert streamed(path) == read_table(path).to_pylist()
    assert streamed(path)[1899]["a"] == 1.5


def test_a_stray_quote_among_mixed_line_ends(tmp_path):
    content = lines((600, 4, '"x'))
    (path := tmp_path / "t.csv").write_bytes(
        f"{content[0]}\r\n".encode() + "\r".join(content[1:]).encode()
    )
    for read in read_table, streamed:
        with pytest.raises(ValueError, match="line 602 opens a quote"):
            read(path)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("row", [100, 600])
def test_the_first_accent_may_come_late(tmp_path, monkeypatch, encoding, row):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 2000)
    (path := tmp_path / "t.csv").write_text("\n".join(lines((row, 3, "café"))), encoding)
    assert streamed(path) == read_table(path).to_pylist()
    assert streamed(path)[row]["word"] == "café"


def test_a_late_byte_of_another_encoding_is_placed(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 2000)
    content = "\n".join(lines((400, 3, "café")) + lines()[1:]).encode()
    (path := tmp_path / "t.csv").write_bytes(content + b"\n1,2,3,caf\xe9,01")
    for read in read_table, streamed:
        with pytest.raises(ValueError, match=r"line 1402 is not utf-8.*`encoding`"):
            read(path)
