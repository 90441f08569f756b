"""Each page displays the station's current state after a reload, a reconnect or a remote change."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.browser.scripted_station import FAILED_WELD, GOOD_WELD
from tests.browser.support import add_label, get_json, open_page
from tests.support.brightness_model import write_brightness_model


@contextmanager
def disconnect_page(page, station):
    with station.disable_stream():
        expect(page.locator("#disconnected")).to_be_visible()
        yield


def test_live_displays_failure_after_reload(page, scripted_station):
    scripted_station.start_weld("S-1", FAILED_WELD)
    open_page(page, scripted_station)
    expect(page.locator("#verdict strong")).to_have_text("✕ Not OK")
    expect(page.locator("#verdict p")).to_have_text("Still welding.")
    scripted_station.stop_weld()
    page.reload()
    expect(page.locator("#verdict p")).to_contain_text("Bad for 100 ms")


def test_live_does_not_restore_ok_verdict(page, scripted_station):
    scripted_station.run_weld("S-2")
    open_page(page, scripted_station)
    expect(page.locator("#recent-welds a").first).to_contain_text("S-2")
    expect(page.locator("#verdict strong")).to_have_text("–")


def test_review_resynchronizes_after_reconnect(page, scripted_station):
    weld_id = scripted_station.start_weld("S-3", GOOD_WELD)
    open_page(page, scripted_station, f"/review#{weld_id}")
    expect(page.locator("#weld-placeholder")).to_contain_text("still running")
    with disconnect_page(page, scripted_station):
        scripted_station.stop_weld()
        scripted_station.run_weld("S-4")
    expect(page.locator("#welds a").first).to_contain_text("S-4")
    expect(page.locator("#verdict")).to_have_text("✓ OK")


def test_review_counts_only_new_welds_that_match(page, scripted_station):
    weld_id = scripted_station.start_weld("S-5", GOOD_WELD)
    open_page(page, scripted_station, "/review?part_id=S-5")
    expect(page.locator("#welds small")).to_contain_text("Running")
    scripted_station.stop_weld()
    for part_id in ("other", "S-5"):
        scripted_station.run_weld(part_id)
    expect(page.locator("#refresh-welds")).to_have_text("Show 1 new weld")
    expect(page.locator(f"#welds a[href='#{weld_id}'] small")).to_contain_text("OK")


def test_setup_displays_weld_that_ended_while_disconnected(page, scripted_station):
    scripted_station.start_weld("S-6", GOOD_WELD)
    open_page(page, scripted_station, "/setup")
    expect(page.locator("#recording-status")).to_contain_text("Recording")
    with disconnect_page(page, scripted_station):
        scripted_station.stop_weld()
    expect(page.locator("#recording-status")).to_contain_text("S-6: 200 ms, OK")


def test_teach_displays_changes_of_another_client(page, scripted_station, tmp_path):
    client, weld_id = scripted_station.client, scripted_station.run_weld("S-7")
    scripted_station.add_recording(weld_id, GOOD_WELD)
    original_identity = get_json(scripted_station, "/api/models")["active"]
    model = write_brightness_model(tmp_path / "model", architecture="other")
    files = [("files", (path.name, path.read_bytes())) for path in model.directory.iterdir()]
    open_page(page, scripted_station, f"/teach#{weld_id}")
    active_card = page.locator(".model-card", has_text="In use")
    expect(active_card).to_contain_text(original_identity)
    expect(page.locator("#labels")).to_contain_text("No labels")
    add_label(scripted_station, weld_id, 0, 3, "idle")
    client.post("/api/models/import", files=files).raise_for_status()
    client.post(f"/api/models/{model.identity}/activate").raise_for_status()
    expect(active_card).to_contain_text(model.identity)
    expect(page.locator("#labels")).to_contain_text("0 to 3")


def test_teach_is_enabled_once_labelled_recording_is_closed(page, scripted_station):
    weld_id = scripted_station.run_weld("S-8", FAILED_WELD)
    scripted_station.add_recording(weld_id, FAILED_WELD, state="writing")
    add_label(scripted_station, weld_id, 4, 23, "penetrated")
    add_label(scripted_station, weld_id, 24, 43, "not_penetrated")
    open_page(page, scripted_station, "/teach")
    expect(page.locator("#requirements")).to_contain_text("Label a good stretch")
    scripted_station.execute_transaction(
        lambda connection: connection.execute("UPDATE recordings SET state = 'kept'")
    )
    expect(page.get_by_role("button", name="Teach", exact=True)).to_be_enabled()
