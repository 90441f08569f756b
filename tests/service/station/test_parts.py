"""Parts on a scripted station with a real data directory."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from meltwatch.core.faults import FaultCode, create_fault
from meltwatch.service.station.broadcaster import StreamClient
from meltwatch.service.storage.data_directory import DATABASE_FILE
from meltwatch.service.storage.weld_search import read_weld
from tests.service.history.scripted_history import run_station_with_history, wait_until
from tests.support.brightness_model import write_brightness_model
from tests.support.parts import (
    FAULTY_LONG_SEAM,
    GAP,
    PART_TYPES,
    PROGRAMS,
    SEAM_SCRIPTS,
    create_part_script,
    join_seam_scripts,
    weld_part,
)

LONG, SHORT = SEAM_SCRIPTS["long"], SEAM_SCRIPTS["short"]
FAILED_PART = create_part_script("tab", {3: FAULTY_LONG_SEAM})


@pytest.fixture
def short_model(tmp_path):
    return write_brightness_model(tmp_path / "short", architecture="another identity")


@pytest.fixture
def run_scenario(tmp_path, model, short_model):
    """Run `scenario(pipeline, history)`. The program `short` has its own model."""
    programs = PROGRAMS | {"short": PROGRAMS["short"] | {"model": str(short_model.directory)}}
    settings = {"model": str(model.directory), "programs": programs, "part_types": PART_TYPES}

    async def run_station(scenario, directory_name):
        async with run_station_with_history(tmp_path / directory_name, **settings) as services:
            return await scenario(*services)

    return lambda scenario, name="data": asyncio.run(run_station(scenario, name))


def test_each_seam_is_classified_by_the_model_of_its_program(run_scenario, model, short_model):
    weld = run_scenario(lambda pipeline, _: weld_part(pipeline, create_part_script()))
    assert weld.verdict == "ok"
    expected = [model.identity, short_model.identity, model.identity]
    assert [seam.model for seam in weld.part.seams] == expected


def test_seam_with_one_frame_of_another_model_is_not_decidable(run_scenario):
    async def switch_models_late(pipeline, _):
        handle = pipeline.station.start_part("P", "tab")
        pipeline.feed_script(GAP + LONG + GAP)
        pipeline.feed_script("G", model_identity=handle.weld.model_identity)
        pipeline.feed_script(SHORT + GAP + LONG)
        pipeline.station.stop_part()
        pipeline.feed_script("I")
        return handle.weld.part

    part = run_scenario(switch_models_late)
    assert [seam.verdict for seam in part.seams] == ["ok", "not_decidable", "ok"]
    assert part.reason_codes == (FaultCode.WRONG_MODEL,)


@pytest.mark.parametrize(
    ("part_type", "seams", "expected_code"),
    [("plate", (), FaultCode.UNKNOWN_PART_TYPE), ("tab", (4,), FaultCode.INVALID_REWORK)],
)
def test_invalid_start_signal_is_not_decidable(run_scenario, part_type, seams, expected_code):
    weld = run_scenario(
        lambda pipeline, _: weld_part(pipeline, create_part_script(), "P", part_type, seams)
    )
    assert weld.verdict == "not_decidable"
    assert weld.result.reason_codes == (expected_code,)


def test_monitoring_fault_keeps_every_seam_from_ok(run_scenario):
    async def inject_fault_after_the_seams(pipeline, _):
        handle = pipeline.station.start_part("P", "tab")
        pipeline.feed_script(create_part_script())
        pipeline.station.add_weld_fault(handle.weld.id, create_fault(FaultCode.OVERLOADED))
        pipeline.station.stop_part()
        pipeline.feed_script("I")
        return handle.weld.part

    part = run_scenario(inject_fault_after_the_seams)
    assert {seam.verdict for seam in part.seams} == {"not_decidable"}
    assert part.reason_codes == (FaultCode.OVERLOADED,)
    assert part.first_failed_seam is None


def test_verdict_is_stored_before_it_is_published(run_scenario):
    async def read_at_each_event(pipeline, history):
        stored_verdicts = []

        def read_stored_verdict(event):
            with history.database.read_snapshot() as connection:
                stored_verdicts.append(read_weld(connection, event.weld.id).part.verdict)

        pipeline.station.on_event_published.append(read_stored_verdict)
        await weld_part(pipeline, FAILED_PART)
        return stored_verdicts

    assert run_scenario(read_at_each_event) == [None, "not_ok"]


def test_part_with_two_failed_seams_raises_one_alarm(run_scenario):
    async def collect_alarms(pipeline, history):
        script = create_part_script("tab", dict.fromkeys((1, 3), FAULTY_LONG_SEAM))
        await weld_part(pipeline, script, "P-17")
        await wait_until(lambda: history.alarms.get_open_alarms().count)
        return history.alarms.get_open_alarms().alarms

    (alarm,) = run_scenario(collect_alarms)
    assert alarm.message.startswith("Part P-17 (tab) failed. Seams 1, 3: Bad for 40 ms")


def test_live_stream_shows_each_seam_start_and_end(run_scenario):
    async def collect_progress(pipeline, _):
        client, texts = StreamClient(include_frames=False), []
        client.enqueue_message = texts.append
        pipeline.broadcaster.clients.append(client)
        await weld_part(pipeline, create_part_script())
        messages = [message for message in map(json.loads, texts) if message["type"] == "part"]
        return ["".join(seam["status"][0] for seam in each["part"]["seams"]) for each in messages]

    assert run_scenario(collect_progress) == ["wpp", "fpp", "fwp", "ffp", "ffw", "fff"]


@pytest.mark.parametrize(
    ("first_id", "rework_id", "expected"),
    [("P-1", "P-1", "ok"), ("P-10", "P-1", "not_decidable"), ("", "", "not_decidable")],
)
def test_rework_continues_only_the_same_part_id(run_scenario, first_id, rework_id, expected):
    async def rework_part(pipeline, _):
        await weld_part(pipeline, FAILED_PART, first_id)
        return await weld_part(pipeline, join_seam_scripts([LONG]), rework_id, seams=[3])

    assert run_scenario(rework_part).verdict == expected


def test_rework_ignores_the_attempt_before_an_unstored_one(run_scenario):
    async def lose_the_second_attempt(pipeline, history):
        await weld_part(pipeline, create_part_script())
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(history.database, "_write", lambda *_: False)
            await weld_part(pipeline, FAILED_PART)
        return await weld_part(pipeline, join_seam_scripts([LONG]), seams=[1])

    assert run_scenario(lose_the_second_attempt).verdict == "not_decidable"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (create_part_script(), "not_decidable"),
        (join_seam_scripts([LONG, SHORT]), "not_decidable"),
        (join_seam_scripts([FAULTY_LONG_SEAM]), "not_ok"),
    ],
    ids=["complete", "incomplete", "failed"],
)
def test_recovered_part_has_no_ok_seam(run_scenario, tmp_path, script, expected):
    async def copy_database_in_mid_part(pipeline, history):
        handle = pipeline.station.start_part("P", "tab")
        pipeline.feed_script(script)
        await handle.start_event
        await history.record_writer.save_progress()
        await history.database.check_writable()
        (tmp_path / "killed").mkdir()
        with (
            history.database.read_snapshot() as source,
            closing(sqlite3.connect(tmp_path / "killed" / DATABASE_FILE)) as target,
        ):
            source.backup(target)

    async def read_recovered_part(_, history):
        page = await history.record_writer.read_events(0, 10)
        record = await history.database.execute_query(lambda connection: read_weld(connection, 1))
        return record, page.events[-1]

    run_scenario(copy_database_in_mid_part)
    record, end_event = run_scenario(read_recovered_part, "killed")
    assert record.verdict == record.part.verdict == end_event.part.verdict == expected
    assert "ok" not in {seam.verdict for seam in record.part.seams}
