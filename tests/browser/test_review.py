"""Search, URL state and the figures of the Review page, and the alarm history."""

import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.browser.scripted_station import FAILED_WELD
from tests.browser.support import double_tap, get_json, open_page

LONG_PART_ID = "PLANT-7-" * 20 + "0042"
SUMMER_TIME_S = datetime(2026, 7, 1, 22, 30, tzinfo=UTC).timestamp()


@pytest.fixture(scope="module")
def station(shared_scripted_station):
    shared_scripted_station.run_weld("A-12")
    shared_scripted_station.run_weld("A-120", FAILED_WELD)
    return shared_scripted_station


def export_csv(page, station):
    return station.client.get(page.locator("#csv-link").get_attribute("href")).text


def test_search_matches_whole_id_and_ignores_whitespace(page, station):
    open_page(page, station, "/review#2")
    page.get_by_label("Part id").fill("A-12 ")
    expect(page.locator("#welds b")).to_have_text(["Weld 1 · A-12"])
    assert "A-120" not in export_csv(page, station)
    page.get_by_label("Match").select_option("Contains")
    expect(page.locator("#welds a")).to_have_count(2)


def test_search_closes_weld_that_it_excludes(page, station):
    open_page(page, station, "/review#2")
    expect(page.locator("#weld-name")).to_have_text("Weld 2 · A-120")
    page.get_by_label("Part id").fill("A-12")
    expect(page.locator("#weld-name")).to_have_text("Weld 1 · A-12")
    page.get_by_label("Part id").fill("none")
    expect(page.locator("#weld")).to_be_hidden()


def test_filters_apply_after_back(page, station):
    open_page(page, station, "/review?part_id=A-12&match=substring")
    page.get_by_label("Verdict").select_option("Not OK")
    expect(page.locator("#welds a")).to_have_count(1)
    page.get_by_role("link", name="Past alarms").tap()
    page.wait_for_url("**/alarms")
    page.go_back()
    expect(page.get_by_label("Verdict")).to_have_value("not_ok")
    expect(page.locator("#welds b")).to_have_text(["Weld 2 · A-120"])
    assert ",A-12," not in export_csv(page, station)


def test_invalid_filter_has_readable_message(page, station):
    open_page(page, station, f"/review?part_id={'x' * 201}")
    expected = "The part id is too long. Use at most 200 characters."
    expect(page.locator("#welds")).to_have_text(expected)


def test_dropout_at_end_is_counted_and_displayed(page, station):
    weld_id = station.run_weld("DROPOUT", "I" * 4 + "G" * 40 + "L" * 30)
    open_page(page, station, f"/review#{weld_id}")
    expect(page.locator("#weld-properties")).to_contain_text("74, 30 lost")
    page.get_by_role("slider", name="Frame").fill("73")
    expect(page.locator("#frame-info")).to_have_text("Frame 73 · 345 ms ? Lost")


def test_dropout_at_start_is_not_reported_as_none_lost(page, station):
    weld_id = station.run_weld("DROPOUT", "L" * 30 + "G" * 40 + "I" * 4)
    open_page(page, station, f"/review#{weld_id}")
    expect(page.locator("#weld-properties")).to_contain_text("some of the weld was not seen")


def test_reason_states_length_of_its_defect(page, station):
    weld_id = station.run_weld("MIXED", "I" + "G" * 20 + "B" * 20 + "U" * 10 + "G" * 20 + "I")
    open_page(page, station, f"/review#{weld_id}")
    expect(page.locator("#defects button")).to_contain_text("150 ms at 100 ms")
    expect(page.locator("#reason")).to_contain_text("the defect is 150 ms long")


def test_long_part_id_keeps_its_end(page, station):
    station.run_weld(LONG_PART_ID, FAILED_WELD)
    for path, containers in (
        ("/", ["#verdict", "#recent-welds"]),
        ("/review", ["#welds", "#weld-name"]),
    ):
        open_page(page, station, path)
        for container in containers:
            suffix = page.locator(container).get_by_text(LONG_PART_ID[-8:], exact=True)
            expect(suffix).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#alarm-text")).to_contain_text(f"…{LONG_PART_ID[-15:]}, failed.")


@pytest.fixture
def berlin_time_zone():
    """Applies to the station only: the browser is already running."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("berlin_time_zone")
def test_page_report_and_csv_use_station_time_zone(page, station):
    weld_id = station.run_weld("SUMMER", FAILED_WELD)
    for statement in (
        "UPDATE welds SET started_at = ? WHERE id = ?",
        "UPDATE alarms SET raised_at = ? WHERE weld_id = ?",
    ):
        station.execute_transaction(
            lambda connection, sql=statement: connection.execute(sql, [SUMMER_TIME_S, weld_id])
        )
    open_page(page, station, "/review?day=2026-07-02")
    expect(page.locator("#weld-properties")).to_contain_text("00:30:00 UTC+02:00")
    assert "2026-07-02T00:30:00+02:00" in export_csv(page, station)
    report = station.client.get(f"/api/welds/{weld_id}/report").text
    assert "2026-07-02 00:30:00 UTC+02:00" in report
    open_page(page, station, "/alarms")
    expect(page.locator("#alarm-history td").first).to_have_text("Jul 2, 2026, 00:30:00")


@pytest.mark.parametrize("interval_ms", [80, 250])
def test_double_tap_acknowledges_one_alarm(page, station, interval_ms):
    for part_id in ("OLDER", "NEWER"):
        station.run_weld(part_id, FAILED_WELD)
    open_page(page, station, "/alarms")
    alarm_text = page.locator("#alarm-text")
    expect(alarm_text).to_contain_text("NEWER")
    alarm_count = get_json(station, "/api/alarms")["count"]
    with double_tap(page.locator("#acknowledge"), interval_ms):
        expect(alarm_text).to_contain_text("OLDER")
    expect(page.locator("#alarm-history tr").first).not_to_contain_text("Open")
    assert get_json(station, "/api/alarms")["count"] == alarm_count - 1
