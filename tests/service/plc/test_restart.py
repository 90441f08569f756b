"""Inputs that a write-on-change client does not write again after the station restarts."""

import asyncio

import pytest

from meltwatch.service.plc.signals import PlcErrorCode, PlcVerdict
from tests.service.plc.client import PlcClient

PROGRAMS = {"long": {"expected_length_ms": 60_000}}
RESULT_NODES = "Verdict", "ErrorCode", "ResultProgram"


@pytest.fixture
def run_welds(start_server):
    """Start a station and weld good frames once for each dict of inputs.

    Return the last weld's result nodes, and its reason under "reason".
    """

    async def run_station(programs, *weld_inputs):
        async with start_server(programs) as (pipeline, url), PlcClient(url) as plc:
            events = []
            pipeline.station.on_event_published.append(events.append)
            for inputs in weld_inputs:
                await plc.write_nodes(**inputs, WeldActive=True)
                pipeline.feed_script("G" * 100)
                await plc.write_nodes(WeldActive=False)
                pipeline.feed_script("I")
                await plc.wait_for_value("ResultValid")
                result = dict(zip(RESULT_NODES, await plc.read_nodes(*RESULT_NODES), strict=True))
                await plc.write_nodes(Acknowledge=events[-1].weld.id)
            return result | {"reason": events[-1].weld.reason}

    return lambda *arguments: asyncio.run(run_station(*arguments))


def test_weld_is_not_ok_until_program_is_written(run_welds):
    result = run_welds(PROGRAMS, {"PartId": "a"}, {"PartId": "b"})
    assert result["Verdict"] == PlcVerdict.NOT_DECIDABLE
    assert result["ErrorCode"] == PlcErrorCode.PROGRAM_NOT_WRITTEN
    assert "not written Program" in result["reason"]


def test_empty_program_counts_as_written(run_welds):
    result = run_welds(PROGRAMS, {}, {"Program": ""}, {})
    assert result["Verdict"] == PlcVerdict.OK
    assert result["ResultProgram"] == "default"


def test_result_names_its_program(run_welds):
    result = run_welds(PROGRAMS, {"Program": "long"})
    assert result["Verdict"] == PlcVerdict.NOT_OK
    assert result["ResultProgram"] == "long"


def test_single_program_without_part_ids_needs_only_weld_active(run_welds):
    run_welds({}, {"PartId": ""})
    result = run_welds({}, {})
    assert result["Verdict"] == PlcVerdict.OK
    assert result["ErrorCode"] == PlcErrorCode.NONE


def test_part_id_lost_in_a_restart_is_not_ok_until_written(run_welds):
    run_welds({}, {"PartId": "a"})
    result = run_welds({}, {})
    assert result["Verdict"] == PlcVerdict.NOT_DECIDABLE
    assert result["ErrorCode"] == PlcErrorCode.PART_ID_NOT_WRITTEN
    assert "not written PartId" in result["reason"]
    assert run_welds({}, {"PartId": ""})["Verdict"] == PlcVerdict.OK
