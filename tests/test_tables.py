import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelclean import LabelcleanError, tables
from labelclean.tables import read_table

HINTS = ("path", "label")
ROWS = [["café.jpg", "007"], ["a, b.jpg", "NA"]]


def read(tmp_path, data, hints=HINTS):
    path = tmp_path / "table.csv"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return read_table(path, hints)


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        ('path,label\ncafé.jpg,007\n"a, b.jpg",NA\n', [2, 3]),
        ('path,label\rcafé.jpg,007\r"a, b.jpg",NA', [2, 3]),
        ('path, label\ncafé.jpg, 007\n"a, b.jpg", NA\n', [2, 3]),
        ("Path ;LABEL\r\ncafé.jpg;007\r\na, b.jpg;NA\r\n".encode("cp1252"), [2, 3]),
        ("sep=;\npath;label\ncafé.jpg;007\na, b.jpg;NA\n".encode("utf-8-sig"), [3, 4]),
        ("path\tlabel\r\ncafé.jpg\t007\r\na, b.jpg\tNA\r\n".encode("utf-16"), [2, 3]),
        ('Pets, by label,,\n\npath,label,\n,,\ncafé.jpg,007,\n\n"a, b.jpg",NA\n \n', [5, 7]),
    ],
)
def test_dialects_give_the_same_cells_and_true_line_numbers(tmp_path, data, lines):
    table = read(tmp_path, data)
    assert list(table.columns) == ["path", "label"]
    assert table.to_numpy().tolist() == ROWS
    assert table.index.tolist() == lines


def test_a_cell_of_several_lines_moves_the_later_line_numbers(tmp_path):
    table = read(tmp_path, 'path,label\n"a\nb",x\nc,y\n')
    assert table.path.to_dict() == {2: "a\nb", 4: "c"}


def test_notes_beside_the_table_get_a_column(tmp_path):
    table = read(tmp_path, "path,label\na,x\nb,y,,look again\n")
    assert table.column_4.tolist() == ["", "look again"]
    assert list(table.columns) == ["path", "label", "column_4"]


def test_a_header_without_hints_is_the_first_line_of_several_cells(tmp_path):
    assert read(tmp_path, "My photos\nfile;kind\na;x\n").to_dict("records") == [{"file": "a", "kind": "x"}]


def test_a_cell_that_equals_a_hint_does_not_make_its_row_the_header(tmp_path):
    table = read(tmp_path, "photo,kind\na.jpg,cat\nb.jpg,label\nc.jpg,dog\n")
    assert table.kind.tolist() == ["cat", "label", "dog"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "holds no table"),
        (b"PK\x03\x04rest", "workbook"),
        (b"\xff\xfep\x00\x81", "not text in a known encoding"),
        ('path,label\na,x\n"b,y\nc,z\n', "line 3: this row cannot be read"),
        ("path,label,Label\na,x,y\n", "line 1: two columns are named 'label'"),
        ("path,label" + ",x" * 30_000 + "\n", "more than 20,000 columns"),
    ],
    ids=["empty", "workbook", "binary", "open quote", "twin columns", "wide"],
)
def test_what_is_no_table_is_refused(tmp_path, data, message):
    with pytest.raises(LabelcleanError, match=message):
        read(tmp_path, data)


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(LabelcleanError, match="limit"):
        read(tmp_path, "path,label\na,x\n")


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.sampled_from([b",", b";", b'"', b"\n", b"\r", b"a", b" ", b"\xe9", b"\0", b"label"]), max_size=30))
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, parts):
    try:
        table = read(tmp_path_factory.getbasetemp(), b"path,label\n" + b"".join(parts))
    except LabelcleanError:
        return
    assert table.index.is_monotonic_increasing
    assert table.notna().all(axis=None)
