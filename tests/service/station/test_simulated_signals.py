"""The simulated busbar line, with the signals that `meltwatch demo --parts` sends for it."""

import asyncio
from itertools import islice

from meltwatch.camera.simulated.busbar import PART_CYCLE, SimulatedBusbarLine
from meltwatch.cli.serve import create_demo_settings
from meltwatch.core.states import IDLE, NOT_PENETRATED, PENETRATED
from meltwatch.service.station.simulated_signals import SimulatedPartSignals
from tests.support.fake_pipeline import run_scripted_station
from tests.support.scripts import FPS

LETTERS = {IDLE: "I", PENETRATED: "G", NOT_PENETRATED: "B"}
CYCLE_S = 36.5


def test_demo_finds_the_faulty_and_the_missing_seam(model):
    line, settings = SimulatedBusbarLine(FPS, (32, 32)), create_demo_settings(parts=True)
    letters = {id(image): LETTERS[label] for label in LETTERS for image in line.images[label]}
    script = [letters[id(image)] for image in islice(line.iter_images(), round(CYCLE_S * FPS))]

    async def collect_parts():
        options = {"model": str(model.directory), "part_types": settings["part_types"]}
        async with run_scripted_station(settings["programs"], **options) as pipeline:
            events, station = [], pipeline.station
            station.on_event_created.append(events.append)
            station.on_results.append(SimulatedPartSignals(station).handle_results)
            pipeline.feed_script(script)
            return [event.weld.part for event in events if event.kind == "end"]

    outcomes = [(part.verdict, part.failed_seams) for part in asyncio.run(collect_parts())]
    assert outcomes == [("not_ok" if faults else "ok", tuple(faults)) for faults in PART_CYCLE]
