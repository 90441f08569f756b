"""The label editor of the Teach page."""

import pytest
from playwright.sync_api import expect

from meltwatch.service.storage.recordings import store_recording_metadata
from meltwatch.service.storage.welds import RecordingInfo
from tests.browser.scripted_station import GOOD_WELD
from tests.browser.support import add_label, double_tap, get_json, open_page
from tests.support.record_factory import insert_weld

LIST_PAGE_SIZE = 30


@pytest.fixture
def weld_id(scripted_station):
    """A recorded weld with two labels."""
    weld_id = scripted_station.run_weld("L")
    scripted_station.add_recording(weld_id, GOOD_WELD)
    add_label(scripted_station, weld_id, 0, 3, "idle")
    add_label(scripted_station, weld_id, 4, 43, "penetrated")
    return weld_id


@pytest.fixture
def label_ranges(page, scripted_station, weld_id):
    """The locator of the label ranges, on the Teach page of `weld_id`."""
    open_page(page, scripted_station, f"/teach#{weld_id}")
    return page.locator("#labels small")


def submit_new_class(page, name, answer=None):
    page.get_by_role("button", name="Whole weld").tap()
    page.get_by_role("button", name="Other…").tap()
    page.get_by_label("Name of the new class").fill(name)
    if answer:
        page.get_by_label(answer).check()
    page.get_by_role("button", name="Label the stretch").press("Enter")


def test_double_tap_removes_one_label_and_undo_restores_it(page, label_ranges):
    with double_tap(page.get_by_role("button", name="Remove Idle"), 250):
        expect(label_ranges).to_have_text(["4 to 43"])
    page.get_by_role("button", name="Undo").tap()
    expect(label_ranges).to_have_text(["0 to 3", "4 to 43"])


def test_undo_restores_labels_that_new_label_overlapped(page, label_ranges):
    page.get_by_label("First frame").fill("30")
    page.get_by_label("Last frame").fill("46")
    page.get_by_role("button", name="Not penetrated", exact=True).tap()
    expect(label_ranges).to_have_text(["0 to 3", "4 to 29", "30 to 46"])
    page.get_by_role("button", name="Undo").tap()
    expect(label_ranges).to_have_text(["0 to 3", "4 to 43"])


@pytest.mark.usefixtures("label_ranges")
def test_new_class_requires_answer_whether_it_passes(page):
    submit_new_class(page, "Good")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.get_by_label("Yes, it passes").check()
    page.get_by_role("button", name="Label the stretch").tap()
    expect(page.locator("#label-counts")).to_contain_text("Good passes")


@pytest.mark.usefixtures("label_ranges")
@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("good?", "The class name has a character that is not allowed. Use letters"),
        ("Not penetrated", "already exists, and does not pass"),
    ],
)
def test_invalid_class_has_readable_message(page, name, expected_message):
    submit_new_class(page, name, "Yes, it passes")
    expect(page.locator("#error-toast")).to_contain_text(expected_message)


def insert_recorded_rows(station, weld_ids, width):
    def insert_rows(connection):
        for weld_id in weld_ids:
            insert_weld(connection, weld_id)
            recording = RecordingInfo(state="kept", last_frame=9, width=width, height=32)
            store_recording_metadata(connection, weld_id, recording)

    station.execute_transaction(insert_rows)


def test_label_at_another_frame_size_hides_no_other(page, scripted_station, weld_id):
    expected_frames = get_json(scripted_station, "/api/teaching")["labelled"]["idle"]["frames"]
    insert_recorded_rows(scripted_station, [2000], width=64)
    scripted_station.execute_transaction(
        lambda connection: connection.execute(
            "INSERT INTO labels VALUES (NULL, 2000, 0, 9, 'idle')"
        )
    )
    open_page(page, scripted_station, "/teach")
    expect(page.locator("#requirements")).to_contain_text("1 labelled weld is not counted")
    expect(page.locator("#label-counts tr").last.locator("td").nth(1)).to_have_text(
        str(expected_frames)
    )


def test_labelling_older_weld_preserves_list(page, scripted_station):
    weld_id = scripted_station.run_weld("OLD")
    scripted_station.add_recording(weld_id, GOOD_WELD)
    insert_recorded_rows(scripted_station, range(1000, 1000 + LIST_PAGE_SIZE), width=32)
    open_page(page, scripted_station, "/teach?tab=welds")
    page.get_by_role("button", name="Older welds").tap()
    item = page.locator(f"#welds a[href='#{weld_id}']")
    item.press("Enter")
    page.get_by_role("button", name="Whole weld").tap()
    page.get_by_role("button", name="Idle", exact=True).tap()
    expect(item).to_contain_text("labelled")
    expect(item).to_be_in_viewport()
