from dataclasses import replace

import numpy as np
import pytest

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.dataset import DatasetWeld, open_dataset
from meltwatch.datasets.welds.labels import LabelInterval
from meltwatch.datasets.welds.sampling import (
    BLOCK_SIZE,
    estimate_dark_level,
    read_frame_sample,
    remove_dark_frames,
    select_blocks,
)
from meltwatch.datasets.welds.simulated import write_simulated_dataset
from meltwatch.models.penetration.preprocessing import plan_preprocessing

PREPROCESSING = plan_preprocessing((0, 0, 64, 64), 32)


@pytest.fixture(scope="module")
def self_lit_welds(tmp_path_factory):
    """Two welds of 50 frames, of which the first and last three are dark."""
    directory = tmp_path_factory.mktemp("welds")
    welds = (generate_weld(0, index, 50, "self-lit", size=(64, 64)) for index in range(2))
    write_simulated_dataset(directory, welds)
    return open_dataset(directory).welds


@pytest.fixture(scope="module")
def frame_sample(self_lit_welds):
    return read_frame_sample(self_lit_welds, PREPROCESSING, 1000, 0)


def test_long_recording_gives_bounded_sample_with_rare_label():
    intervals = [LabelInterval(0, 400_000, "a"), LabelInterval(500_000, 500_000, "b")]
    (blocks,) = select_blocks([DatasetWeld("one hour", None, 720_000, "", intervals)], 1000, 0)
    assert len(blocks) * BLOCK_SIZE == 1000
    assert 500_000 // BLOCK_SIZE in blocks


def test_sample_has_each_frames_label(frame_sample):
    expected = [label for index in range(2) for label in generate_weld(0, index, 50).labels]
    assert np.array(frame_sample.classes)[frame_sample.class_indices].tolist() == expected


def test_sample_has_each_frames_time(frame_sample):
    assert frame_sample.time_s == pytest.approx(frame_sample.frame_numbers / 200)


def test_blocks_do_not_span_welds(frame_sample):
    assert [len(rows) for rows in frame_sample.split_into_blocks()] == [20, 20, 10] * 2


@pytest.mark.parametrize("label_whole_weld", [False, True])
def test_dark_frames_are_removed_whatever_their_label(self_lit_welds, label_whole_weld):
    welds = self_lit_welds
    if label_whole_weld:
        welds = [
            replace(weld, intervals=[LabelInterval(0, 49, label)])
            for weld, label in zip(welds, "ab", strict=True)
        ]
    sample = read_frame_sample(welds, PREPROCESSING, 1000, 0)
    lit_sample = remove_dark_frames(sample, estimate_dark_level(sample))
    labels = np.array(lit_sample.classes)[lit_sample.class_indices]
    assert lit_sample.frame_numbers.tolist() == list(range(3, 47)) * 2
    assert labels[[0, -1]].tolist() == [weld.get_label(9) for weld in welds]
    assert "idle" not in lit_sample.classes


def test_class_with_only_dark_frames_is_rejected(self_lit_welds):
    intervals = [LabelInterval(0, 2, "a"), LabelInterval(3, 46, "b")]
    weld = replace(self_lit_welds[0], intervals=intervals)
    sample = read_frame_sample([weld], PREPROCESSING, 1000, 0)
    with pytest.raises(InputError, match="class a has no frames"):
        remove_dark_frames(sample, estimate_dark_level(sample))
