import io
import zipfile

import openpyxl
import pytest

from meltwatch.core.errors import InputError
from meltwatch.core.tables import formats, reader
from meltwatch.core.tables.reader import read_table

COMMA_CSV = "Fluence (J/cm²),Speed (mm/s),Depth (µm)\n3.98,20,1.067\n5.25,1200,4.12\n"
SEMICOLON_CSV = COMMA_CSV.replace(",", ";").replace(".", ",")
EXPECTED_COLUMNS = [[3.98, 5.25], [20, 1200], [1.067, 4.12]]
SHEET_ROWS = [
    ["Grooves"],
    [],
    COMMA_CSV.splitlines()[0].split(","),
    [3.98, 20, 1.067],
    ["5,25", 1200, "4,12"],
]


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, encoding="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return read_table(path, ["fluence", "speed", "depth"], **options)

    return write_and_read


def parse_columns(table):
    names = ("fluence_j_cm2", "SPEED mm/s", "depth um")
    return [table.parse_numbers(table.get_column_index(name)) for name in names]


def create_workbook(**rows_by_title):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in rows_by_title.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        COMMA_CSV,
        SEMICOLON_CSV,
        COMMA_CSV.replace(",", "\t"),
        COMMA_CSV.replace(",", " | "),
        COMMA_CSV.replace("\n", "\r"),
        COMMA_CSV.replace("\n", ",,\r\n,,,,\r\n"),
        "Depth by fluence, speed, and more, March, 2026\n\n" + COMMA_CSV,
        "sep=;\nOperator:;A. N.\n;;\n" + SEMICOLON_CSV,
        SEMICOLON_CSV.replace(" (", ", ").replace(")", ""),
        SEMICOLON_CSV.replace("1200", "1.200"),
        COMMA_CSV.replace("3.98", "３．９８"),
        SEMICOLON_CSV.replace("1200", "1\u202f200,0"),
        COMMA_CSV.replace("1200", '"1,200"'),
        "".join(f'"{line}"\n' for line in COMMA_CSV.splitlines()),
        "fluence_j_cm2  speed_mm_s  depth_um\n3.98  20  1.067\n5.25  1200  4.12\n",
    ],
)
def test_format_variants_give_the_same_numbers(read_content, text):
    assert parse_columns(read_content(text)) == EXPECTED_COLUMNS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_supported_encodings_give_the_same_header(read_content, encoding):
    assert read_content(SEMICOLON_CSV, encoding).columns == [
        "Fluence (J/cm²)",
        "Speed (mm/s)",
        "Depth (µm)",
    ]


@pytest.mark.parametrize("text", ["Depth (μm)", "\x1b[32mü\x1b[0m", "\x1b[32mü\x1b[0m.", "ä"])
def test_utf_8_is_not_misidentified(read_content, text):
    assert read_content(COMMA_CSV.replace("²", "2").replace("Depth (µm)", text)).columns[2] == text


def test_row_numbers_include_title_and_empty_rows(read_content):
    table = read_content("Title\n\n" + COMMA_CSV.replace("\n5", "\n\n5"))
    assert [row.number for row in table.rows] == [4, 6]


def test_sheet_is_selected_by_its_header(read_content):
    workbook = create_workbook(Notes=[["a", "b"]], WC=SHEET_ROWS)
    assert parse_columns(read_content(workbook)) == EXPECTED_COLUMNS


def test_two_matching_sheets_are_rejected(read_content):
    with pytest.raises(InputError, match=r"\['Cu', 'WC'\]"):
        read_content(create_workbook(Cu=SHEET_ROWS[:4], WC=SHEET_ROWS))


def test_sheet_is_selected_by_title(read_content):
    workbook = create_workbook(Cu=SHEET_ROWS[:4], WC=SHEET_ROWS)
    assert parse_columns(read_content(workbook, sheet="WC")) == EXPECTED_COLUMNS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d\x90", "not text"),
        (b"\xd0\xcf\x11\xe0", "xls or a password-protected"),
        (b"PK\x03\x04truncated", "not a valid xlsx"),
        (COMMA_CSV.replace(".", ","), "row 2 has more cells"),
        (COMMA_CSV.replace("1.067", '"1.067'), "row 2 has an unclosed quote"),
        (COMMA_CSV.replace("1.067", '"1,067"'), "row 2: 1,067 .* may mean 1067"),
        (COMMA_CSV.replace("Fluence (J/cm²)", "Power"), "no column 'fluence_j_cm2'.*'Power'"),
        (COMMA_CSV.replace("(µm)", "(µm),DEPTH [µm]"), "2 columns named"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(read_content, content, message):
    with pytest.raises(InputError, match=message):
        parse_columns(read_content(content))


def test_oversized_file_is_rejected(read_content, monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="over 1,000 bytes"):
        read_content(COMMA_CSV * 100)


def test_workbook_with_oversized_content_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_UNCOMPRESSED_BYTES", 5000)
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 10_000)
    with pytest.raises(InputError, match="decompresses to over 5,000 bytes"):
        read_table(tmp_path / "large.xlsx")


def test_single_column_with_decimal_commas_is_not_split(read_content):
    assert read_content("speed\n1,5\n2,5\n").parse_numbers(0) == [1.5, 2.5]
