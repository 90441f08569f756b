import csv
import io

import pytest

from meltwatch.core.tables.cells import escape_formula
from meltwatch.service.history.csv_export import iter_csv_chunks
from meltwatch.service.storage.weld_search import WeldFilter
from tests.support.record_factory import insert_weld, insert_welds, open_transaction


def export_rows(database):
    text = "".join(iter_csv_chunks(database, WeldFilter())).encode().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_export_contains_every_page(database):
    with open_transaction(database.directory) as connection:
        insert_welds(connection, 250, last_started_at=1e9)
    assert [int(row["id"]) for row in export_rows(database)] == [*range(250, 0, -1)]


def test_reason_codes_follow_the_released_columns(database):
    with open_transaction(database.directory) as connection:
        insert_weld(connection, 1, verdict="not_ok", reason_codes='["bad_run", "too_short"]')
    (row,) = export_rows(database)
    expected = [("defect_list", ""), ("reason_codes", "bad_run | too_short")]
    assert list(row.items())[14:16] == expected


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", 'a;"=1', "a\n=1", "＝1"]
)
def test_no_cell_starts_formula_with_any_separator(text, separator):
    buffer = io.StringIO(newline="")
    csv.writer(buffer).writerow([1, escape_formula(text), "ok"])
    buffer.seek(0)

    cells = [cell for row in csv.reader(buffer, delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]


@pytest.mark.parametrize("text", ["A-17", "a=b", "O'Neil", "<b>x</b>", "2027-01-05T10:00:00Z", ""])
def test_text_without_formula_is_unchanged(text):
    assert escape_formula(text) == text
