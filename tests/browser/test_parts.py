"""Parts on the Live and Review pages."""

from playwright.sync_api import expect

from tests.browser.support import get_json, open_page
from tests.support.parts import (
    FAULTY_LONG_SEAM,
    GAP,
    SEAM_SCRIPTS,
    create_part_script,
    join_seam_scripts,
)


def test_failed_seam_leads_from_alarm_to_its_frames(page, scripted_station):
    open_page(page, scripted_station)
    script = create_part_script("busbar", {7: FAULTY_LONG_SEAM})
    weld_id = scripted_station.run_part(script, "BUS-1", "busbar")
    scripted_station.add_recording(weld_id, script)
    expect(page.locator("#verdict strong")).to_have_text("✕ Not OK: seam 7")
    expect(page.locator("#seam-row span")).to_have_text([*"✓" * 6, "✕", *"✓" * 17])
    expect(page.locator("#alarm-text")).to_contain_text("Part BUS-1 (busbar) failed. Seam 7")

    page.locator("#alarm-review").tap()
    expect(page.locator("#seam-summary h2")).to_have_text("Seam 7")
    expect(page.locator("#frame-info b")).to_have_text(f"Frame {script.index('B') + 3}")
    expect(page.locator("#frame-info .badge")).to_have_text("✕ Not penetrated")
    expect(page.locator("#frame-view canvas")).to_be_visible()

    page.get_by_role("link", name="Seam 1: OK").tap()
    expect(page.locator("#frame-info b")).to_have_text(f"Frame {len(GAP) + 11}")


def test_seams_fill_in_and_survive_reload(page, scripted_station):
    open_page(page, scripted_station)
    scripted_station.start_part("TAB-1", "tab", GAP + "GGGG")
    expect(page.get_by_role("link", name="Seam 1: Welding")).to_be_visible()
    scripted_station.feed_script(FAULTY_LONG_SEAM + GAP)
    expect(page.locator("#seam-row span")).to_have_text(["✕", "", ""])
    page.reload()
    expect(page.locator("#seam-row span")).to_have_text(["✕", "", ""])
    expect(page.locator("#verdict strong")).to_have_text("✕ Not OK")


def test_ok_seams_are_cleared_with_ok_verdict(page, scripted_station):
    open_page(page, scripted_station)
    scripted_station.run_part(create_part_script(), "TAB-2")
    expect(page.locator("#seam-row span")).to_have_text([*"✓✓✓"])
    scripted_station.feed_script("G" * 4)
    expect(page.locator("#seam-row a")).to_have_count(0)


def test_review_links_attempts_of_reworked_part(page, scripted_station):
    first_id = scripted_station.run_part(create_part_script("tab", {2: ""}), "TAB-3")
    scripted_station.run_part(join_seam_scripts([SEAM_SCRIPTS["short"]]), "TAB-3", seams=[2])
    open_page(page, scripted_station, "/review?part_id=TAB-3&part_type=tab&failed_seam=2")
    expect(page.locator("#welds b")).to_have_text([f"Weld {first_id} · TAB-3"])
    expect(page.locator("#seam-summary")).to_contain_text("✕ Missing")
    expect(page.locator("#superseded")).to_be_visible()
    page.get_by_role("link", name="Attempt 2: OK").tap()
    expect(page.get_by_role("link", name="Seam 1: OK in an earlier attempt")).to_be_visible()
    expect(page.locator("#superseded")).to_be_hidden()


def test_yield_counts_parts(page, scripted_station):
    scripted_station.run_part(
        create_part_script("busbar", {17: FAULTY_LONG_SEAM}), "BUS-2", "busbar"
    )
    parts = get_json(scripted_station, "/api/yield")["parts"]
    open_page(page, scripted_station)
    expect(page.locator("#yield-counts")).to_contain_text(
        f"{parts['first_pass_ok_rate']:.1%} at first pass"
    )
