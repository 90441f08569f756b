import pytest


@pytest.fixture
def write_table(tmp_path):
    def write_csv(header, rows, encoding="utf-8"):
        path = tmp_path / "grooves.csv"
        path.write_text(f"{header}\n{rows}", encoding=encoding)
        return path

    return write_csv
