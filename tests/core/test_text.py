import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meltwatch.core.text import decode_text

WESTERN_WORDS = ["Depth (µm)", "J/cm²", "Größe", "Träger", "°C", "±2", "pénétré", "não", "– “x”"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(words=st.lists(st.sampled_from(WESTERN_WORDS), min_size=1, max_size=4))
def test_supported_encodings_round_trip(encoding, words):
    text = ",".join(words) + "\n1,2.5\n"
    assert decode_text(text.encode(encoding)) == (text, encoding != "cp1252")


@pytest.mark.parametrize("text", ["", "a,b\n", "ä", "Depth (μm)", "次数", "\x1b[32mü\x1b[0m."])
def test_short_utf_8_is_identified(text):
    assert decode_text(text.encode()) == (text, True)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_non_ascii_character_after_long_ascii_prefix_is_decoded(encoding):
    text = "1,2,3\n" * 100_000 + "µm"
    assert decode_text(text.encode(encoding)).text == text


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=40))
def test_nul_bytes_are_never_decoded_as_windows_1252(content):
    decoded = decode_text(content + b"\0")
    assert decoded is None or decoded.is_unicode
