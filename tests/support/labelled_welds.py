"""Inserts simulated welds into a data directory, and labels them through the REST API."""

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.datasets.welds.labels import group_frame_labels
from tests.support.record_factory import (
    insert_recording,
    insert_trace,
    insert_weld,
    open_transaction,
)

FRAME_COUNT = 40
SEED = 5


def insert_simulated_welds(data_directory, weld_count):
    """Record `weld_count` welds. Return the true class of each frame, by weld id."""
    welds = {index + 1: generate_weld(SEED, index, FRAME_COUNT) for index in range(weld_count)}
    with open_transaction(data_directory) as connection:
        for weld_id, weld in welds.items():
            insert_weld(connection, weld_id)
            insert_trace(connection, weld_id, weld.labels)
            insert_recording(connection, data_directory, weld_id, weld, FRAME_COUNT)
    return {weld_id: weld.labels for weld_id, weld in welds.items()}


def post_labels(station, weld_id, frame_labels):
    """Send each class name as an operator would type it, such as "Not Penetrated"."""
    for interval in group_frame_labels(frame_labels):
        name = interval.label.replace("_", " ").title()
        body = {"start": interval.start, "end": interval.end, "label": name}
        station.client.post(f"/api/welds/{weld_id}/labels", json=body).raise_for_status()
