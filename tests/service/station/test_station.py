"""The station's commands and events, on a scripted pipeline."""

import asyncio
import json

import pytest

from meltwatch.core.faults import FaultCode, create_fault
from meltwatch.service.station.weld_controller import NoActiveWeldError
from tests.support.brightness_model import write_brightness_model
from tests.support.fake_pipeline import run_scripted_station


@pytest.fixture
def run_scenario(tmp_path):
    """Run `scenario(pipeline, station)`. The program `trial` has a simulated model."""
    real, simulated = (write_brightness_model(tmp_path / name).directory for name in "ab")
    card_path = simulated / "card.json"
    card_path.write_text(json.dumps(json.loads(card_path.read_text()) | {"simulated": True}))

    async def run_station(scenario):
        programs = {"trial": {"model": str(simulated)}}
        async with run_scripted_station(model=str(real), programs=programs) as pipeline:
            return scenario(pipeline, pipeline.station)

    return lambda scenario: asyncio.run(run_station(scenario))


def test_stop_for_an_earlier_weld_leaves_the_open_weld_running(run_scenario):
    def run_weld(pipeline, station):
        handle = station.start_weld()
        with pytest.raises(NoActiveWeldError, match="not the one under way"):
            station.stop_weld(handle.weld.id - 1)
        pipeline.feed_script("G" * 20)
        station.stop_weld(handle.weld.id)
        pipeline.feed_script("I")
        return handle.weld

    assert run_scenario(run_weld).verdict == "ok"


@pytest.mark.parametrize(
    ("program", "next_program", "expected_codes"),
    [("trial", "default", (FaultCode.SIMULATED_MODEL,)), ("default", "trial", ())],
)
def test_inhibit_fault_belongs_to_its_own_weld(run_scenario, program, next_program, expected_codes):
    def start_next_weld_before_the_results_arrive(pipeline, station):
        handle, first_number = station.start_weld("a", program), pipeline.frame_number
        pipeline.frame_number += 20
        station.stop_weld()
        station.start_weld("b", next_program)
        pipeline.frame_number = first_number
        pipeline.feed_script("G" * 21)
        return handle.weld.result

    assert run_scenario(start_next_weld_before_the_results_arrive).reason_codes == expected_codes


def test_program_selects_its_model_until_its_weld_ends(run_scenario):
    def collect_model_indices(pipeline, station):
        station.start_weld("a", "trial")
        index_during_weld = pipeline.model_index
        station.stop_weld()
        pipeline.feed_script("I")
        return index_during_weld, pipeline.model_index

    assert run_scenario(collect_model_indices) == (1, 0)


def test_event_keeps_the_weld_as_it_was_at_that_moment(run_scenario):
    def collect_events(pipeline, station):
        events = []
        station.on_event_created.append(events.append)
        station.start_weld()
        pipeline.feed_script("G" * 20 + "B" * 20)
        station.stop_weld()
        pipeline.feed_script("I")
        return [(event.kind, len(event.weld.defects), event.weld.verdict) for event in events]

    expected = [("start", 0, None), ("defect", 1, None), ("end", 1, "not_ok")]
    assert run_scenario(collect_events) == expected


def test_external_fault_makes_the_station_not_ready_until_cleared(run_scenario):
    def collect_reason_codes(_, station):
        station.set_external_fault(create_fault(FaultCode.STORAGE_FAILED, detail="Disk full."))
        codes_while_set = station.get_status().reason_codes
        station.clear_external_fault(FaultCode.STORAGE_FAILED)
        return codes_while_set, station.get_status().reason_codes

    assert run_scenario(collect_reason_codes) == ([FaultCode.STORAGE_FAILED], [])
