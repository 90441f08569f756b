"""Labels, the recordings that a dataset takes, and label suggestions."""

import random

import pytest

from meltwatch.core.errors import ConflictError, InputError
from meltwatch.core.states import IDLE, NOT_PENETRATED, PENETRATED
from meltwatch.service.storage.data_directory import get_recording_directory
from meltwatch.service.storage.recordings import store_recording_metadata
from meltwatch.service.storage.welds import RecordingInfo
from meltwatch.service.teaching.export import select_recordings
from meltwatch.service.teaching.labels import add_label, remove_label
from meltwatch.service.teaching.progress import LabelCount
from meltwatch.service.teaching.suggestions import rank_suggestions
from tests.support.record_factory import insert_trace, insert_weld, open_transaction

GOOD, BAD = PENETRATED, NOT_PENETRATED
LABEL_COUNTS = {GOOD: LabelCount(frames=90, welds=3)}


@pytest.fixture
def connection(tmp_path):
    with open_transaction(tmp_path) as connection:
        yield connection


@pytest.fixture
def insert_recorded_weld(connection, tmp_path):
    def insert_rows(weld_id, states, **recording_fields):
        """The recording has a pre-roll of 10 frames."""
        insert_weld(connection, weld_id, model="abc")
        insert_trace(connection, weld_id, states)
        fields = {"first_frame": -10, "last_frame": len(states) - 1} | recording_fields
        store_recording_metadata(connection, weld_id, RecordingInfo(state="kept", **fields))
        get_recording_directory(tmp_path, weld_id).mkdir(parents=True)

    return insert_rows


@pytest.fixture
def label_frames(connection, tmp_path):
    return lambda weld_id, start, end, label: add_label(
        connection, tmp_path, weld_id, start, end, label, client=""
    )


@pytest.fixture
def mixed_and_good_welds(insert_recorded_weld):
    insert_recorded_weld(1, [IDLE] * 15 + [GOOD] * 50 + [BAD] * 40 + [GOOD] * 50)
    insert_recorded_weld(2, [GOOD] * 100)


def test_each_frame_has_its_latest_label(insert_recorded_weld, label_frames):
    insert_recorded_weld(1, [GOOD] * 40)
    rng, expected = random.Random(0), {}
    for _ in range(200):
        (start, end), name = sorted(rng.choices(range(-10, 40), k=2)), rng.choice([GOOD, BAD, IDLE])
        labels = label_frames(1, start, end, name)
        expected |= dict.fromkeys(range(start, end + 1), name)
        actual = [
            (frame, label.label) for label in labels for frame in range(label.start, label.end + 1)
        ]
        assert actual == sorted(expected.items())


def test_removing_a_label_keeps_the_others(connection, insert_recorded_weld, label_frames):
    insert_recorded_weld(1, [GOOD] * 40)
    label_frames(1, 0, 9, IDLE)
    labels = label_frames(1, 10, 39, GOOD)
    assert remove_label(connection, 1, labels[0].id, "") == labels[1:]


def test_each_change_has_one_audit_entry(connection, insert_recorded_weld, label_frames):
    insert_recorded_weld(1, [GOOD] * 40)
    label_frames(1, 0, 39, GOOD)
    labels = label_frames(1, 10, 19, BAD)
    remove_label(connection, 1, labels[0].id, "")
    actions = [action for (action,) in connection.execute("SELECT action FROM audit ORDER BY id")]
    assert actions == ["label", "label", "unlabel"]


@pytest.mark.parametrize(("start", "end"), [(-11, 0), (0, 40), (5, 4)])
def test_invalid_frame_range_is_rejected(insert_recorded_weld, label_frames, start, end):
    insert_recorded_weld(1, [GOOD] * 40)
    with pytest.raises(InputError, match="whose frames are -10 to 39"):
        label_frames(1, start, end, GOOD)


def test_weld_without_a_recording_is_rejected(connection, label_frames):
    insert_weld(connection, 1)
    with pytest.raises(ConflictError, match="no recording"):
        label_frames(1, None, None, GOOD)


def test_dataset_ranges_are_clipped_and_count_from_the_recording_start(
    connection, tmp_path, insert_recorded_weld, label_frames
):
    insert_recorded_weld(1, [GOOD] * 40, last_frame=29)
    label_frames(1, None, None, GOOD)
    (recording,) = select_recordings(connection, tmp_path, max_unlabelled_count=0)
    assert recording.ranges == [(10, 39, GOOD)]


def test_dataset_matches_the_source_of_the_newest_recording(
    connection, tmp_path, insert_recorded_weld, label_frames
):
    for weld_id, fields in {1: {"simulated": True}, 2: {}, 3: {"width": 99}, 4: {}}.items():
        insert_recorded_weld(weld_id, [GOOD] * 40, **fields)
    for weld_id in (1, 2):
        label_frames(weld_id, None, None, GOOD)
    recordings = select_recordings(connection, tmp_path, max_unlabelled_count=9)
    assert [recording.weld_id for recording in recordings] == [2, 4]


@pytest.mark.usefixtures("mixed_and_good_welds")
def test_suggestions_rank_idle_first_and_then_the_rarest_class(connection):
    pre_roll, idle, bad, good = rank_suggestions(connection, LABEL_COUNTS)
    assert (pre_roll.weld_id, pre_roll.label, pre_roll.end) == (2, IDLE, -1)
    assert (idle.weld_id, idle.label) == (1, IDLE)
    assert idle.end < 15
    assert (bad.weld_id, bad.label) == (1, BAD)
    assert 65 <= bad.start < bad.end < 105
    assert (good.weld_id, good.label) == (2, GOOD)


@pytest.mark.usefixtures("mixed_and_good_welds")
def test_suggestions_exclude_labelled_frames(connection, label_frames):
    label_frames(1, 0, 154, BAD)
    label_frames(2, 20, 60, GOOD)
    (suggestion,) = rank_suggestions(connection, LABEL_COUNTS | {IDLE: LabelCount(welds=2)})
    assert suggestion.weld_id == 2
    assert suggestion.start > 60
