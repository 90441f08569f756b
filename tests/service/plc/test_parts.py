"""Part cycles over each transport, with real clients. One station serves each protocol's tests."""

import asyncio
from itertools import count

import pytest

from meltwatch.inspection.part_type import EarlierAttempt
from meltwatch.service.plc.modbus_server import ModbusServer
from meltwatch.service.plc.opcua_server import OpcUaServer
from meltwatch.service.plc.signals import PlcErrorCode, PlcVerdict
from tests.service.plc.client import CLIENT_TYPES
from tests.support.brightness_model import write_brightness_model
from tests.support.fake_pipeline import run_scripted_station
from tests.support.parts import (
    FAULTY_LONG_SEAM,
    PART_TYPES,
    PROGRAMS,
    SEAM_SCRIPTS,
    create_part_script,
    join_seam_scripts,
)

OK, NOT_OK, NOT_DECIDABLE = PlcVerdict.OK, PlcVerdict.NOT_OK, PlcVerdict.NOT_DECIDABLE
RESULT_NODES = (
    *("Verdict", "ResultWeldId", "ResultPartId", "ResultPartType", "ResultProgram"),
    *("SeamCount", "FirstFailedSeam", "SeamVerdicts", "ErrorCode"),
)
PART_IDS = (f"Pärt-{number}" for number in count())


class PlcCell:
    """A scripted station, a client of its PLC server, and the event loop that runs both."""

    def __init__(self, runner, pipeline, client):
        self.run, self.pipeline, self.client = runner.run, pipeline, client
        self.results_by_part_id = {}
        pipeline.station.attach_part_history(self._find_earlier_attempt)
        pipeline.station.on_event_published.append(self._record_event)

    async def _find_earlier_attempt(self, weld):
        return self.results_by_part_id.get(weld.part_id)

    def _record_event(self, event):
        if event.kind == "end" and event.weld.part:
            attempt = EarlierAttempt(weld_id=event.weld.id, result=event.weld.part)
            self.results_by_part_id[event.weld.part_id] = attempt

    def read_result(self):
        values = self.run(self.client.read_nodes(*RESULT_NODES))
        result = dict(zip(RESULT_NODES, values, strict=True))
        return result | {"SeamVerdicts": list(result["SeamVerdicts"])}

    def write_nodes(self, **values):
        self.run(self.client.write_nodes(**values))

    def feed_script(self, script):
        async def feed_in_event_loop():
            self.pipeline.feed_script(script[0])
            await self.pipeline.station.wait_for_part_history()
            self.pipeline.feed_script(script[1:])

        self.run(feed_in_event_loop())

    def finish_cycle(self, script):
        self.feed_script(script)
        self.write_nodes(WeldActive=False)
        self.feed_script("I")
        self.run(self.client.wait_for_value("ResultValid"))
        return self.read_result()

    def run_cycle(self, script, **inputs):
        self.write_nodes(Acknowledge=self.read_result()["ResultWeldId"])
        self.write_nodes(**{"PartId": next(PART_IDS), "ReworkSeams": ()} | inputs, WeldActive=True)
        return self.finish_cycle(script)


@pytest.fixture(
    scope="module", params=[("opcua", OpcUaServer), ("modbus", ModbusServer)], ids=CLIENT_TYPES
)
def cell(request, tmp_path_factory):
    protocol, server_type = request.param
    directory = tmp_path_factory.mktemp(protocol)
    plc = {"enabled": True, "protocol": protocol, "port": 0}
    plc["allowed_clients"] = ["127.0.0.1"] if protocol == "modbus" else []
    model = str(write_brightness_model(directory / "model").directory)
    settings = {"part_types": PART_TYPES, "model": model, "data_dir": directory, "plc": plc}

    async def serve_cell(started, stopped):
        async with run_scripted_station(PROGRAMS, **settings) as pipeline:
            server = server_type(pipeline.station)
            async with server.serve_clients(), CLIENT_TYPES[protocol](server.url) as client:
                started.set_result((pipeline, client))
                await stopped.wait()

    with asyncio.Runner() as runner:
        started, stopped = runner.get_loop().create_future(), asyncio.Event()
        task = runner.get_loop().create_task(serve_cell(started, stopped))
        runner.run(asyncio.wait([started, task], return_when=asyncio.FIRST_COMPLETED))
        plc_cell = PlcCell(runner, *(started.result() if started.done() else task.result()))
        plc_cell.write_nodes(WeldActive=False, Program="")
        plc_cell.first_result = plc_cell.run_cycle("G" * 100)
        yield plc_cell
        stopped.set()
        runner.get_loop().run_until_complete(task)


def pad_verdicts(*verdicts):
    return [*verdicts, *[0] * (256 - len(verdicts))]


def test_nothing_is_ok_until_part_type_is_written(cell):
    assert cell.first_result["Verdict"] == NOT_DECIDABLE
    assert cell.first_result["ErrorCode"] == PlcErrorCode.PART_TYPE_NOT_WRITTEN


def test_good_part_has_one_result_with_every_seam(cell):
    result = cell.run_cycle(create_part_script("busbar"), PartId="Büsbar 1", PartType="busbar")
    assert result == {
        "Verdict": OK,
        "ResultWeldId": cell.results_by_part_id["Büsbar 1"].weld_id,
        "ResultPartId": "Büsbar 1",
        "ResultPartType": "busbar",
        "ResultProgram": "",
        "SeamCount": 24,
        "FirstFailedSeam": 0,
        "SeamVerdicts": pad_verdicts(*[OK] * 24),
        "ErrorCode": 0,
    }


def test_faulty_seams_are_named(cell):
    script = create_part_script("busbar", {7: FAULTY_LONG_SEAM, 20: FAULTY_LONG_SEAM})
    result = cell.run_cycle(script, PartType="busbar")
    assert (result["Verdict"], result["FirstFailedSeam"]) == (NOT_OK, 7)
    expected_verdicts = [NOT_OK if index in (7, 20) else OK for index in range(1, 25)]
    assert result["SeamVerdicts"] == pad_verdicts(*expected_verdicts)


def test_part_with_a_missing_seam_is_not_ok(cell):
    result = cell.run_cycle(create_part_script("tab", {2: ""}), PartType="tab")
    assert (result["Verdict"], result["FirstFailedSeam"]) == (NOT_OK, 2)


def test_result_is_latched_until_acknowledged(cell):
    result = cell.run_cycle(create_part_script("tab", {1: FAULTY_LONG_SEAM}), PartType="tab")
    cell.write_nodes(Acknowledge=result["ResultWeldId"] - 1, PartId="next")
    cell.feed_script(create_part_script())
    assert cell.read_result() == result
    cell.write_nodes(Acknowledge=result["ResultWeldId"])
    assert cell.read_result() == {name: type(value)() for name, value in result.items()} | {
        "SeamVerdicts": pad_verdicts()
    }


def test_rework_passes_the_whole_part(cell):
    failed = cell.run_cycle(create_part_script("tab", {3: FAULTY_LONG_SEAM}), PartType="tab")
    script = join_seam_scripts([SEAM_SCRIPTS["long"]])
    result = cell.run_cycle(script, PartId=failed["ResultPartId"], ReworkSeams=(3,))
    assert (result["Verdict"], result["SeamVerdicts"]) == (OK, pad_verdicts(OK, OK, OK))


@pytest.mark.parametrize(
    ("inputs", "expected_code"),
    [
        ({"PartType": "absent"}, PlcErrorCode.UNKNOWN_PART_TYPE),
        ({"PartType": "", "ReworkSeams": (1,)}, PlcErrorCode.UNKNOWN_PART_TYPE),
        ({"PartType": "tab", "ReworkSeams": (200,)}, PlcErrorCode.INVALID_REWORK),
        ({"PartType": "tab", "ReworkSeams": (1,)}, PlcErrorCode.INVALID_REWORK),
    ],
)
def test_invalid_part_inputs_are_never_ok(cell, inputs, expected_code):
    result = cell.run_cycle(join_seam_scripts([SEAM_SCRIPTS["long"]]), **inputs)
    assert (result["Verdict"], result["ErrorCode"]) == (NOT_DECIDABLE, expected_code)


def test_part_type_change_during_a_part_is_never_ok(cell):
    cell.write_nodes(PartType="busbar", ReworkSeams=(), WeldActive=True)
    cell.write_nodes(PartType="tab")
    result = cell.finish_cycle(create_part_script())
    assert (result["Verdict"], result["ErrorCode"]) == (NOT_DECIDABLE, PlcErrorCode.CHANGED_IN_WELD)
    assert OK not in result["SeamVerdicts"]


def test_single_weld_has_no_seams(cell):
    result = cell.run_cycle("G" * 100, PartType="")
    assert (result["Verdict"], result["ResultProgram"], result["SeamCount"]) == (OK, "default", 0)
