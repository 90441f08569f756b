from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meltwatch.datasets.welds.dataset import DatasetWeld
from meltwatch.datasets.welds.labels import LabelInterval
from meltwatch.datasets.welds.splits import apply_label_budget, count_labelled_frames, split_by_weld


def create_weld(index, intervals):
    return DatasetWeld(str(index), Path(), 100, f"fingerprint {index}", intervals)


def create_welds(*label_sets):
    """Return one weld for each set, with one frame for each of its labels."""
    return [
        create_weld(
            index,
            [LabelInterval(frame, frame, label) for frame, label in enumerate(sorted(labels))],
        )
        for index, labels in enumerate(label_sets)
    ]


def count_welds_by_label(welds):
    return Counter(label for weld in welds for label in weld.labels)


IMBALANCED_WELDS = create_welds(*[{"good", "idle"}] * 20, *[{"bad", "idle"}] * 5, *[set()] * 5)
FULLY_LABELLED_WELDS = [
    create_weld(index, [LabelInterval(0, 9, "idle"), LabelInterval(10, 99, "ab"[index % 2])])
    for index in range(8)
]


def test_split_is_stratified_by_class():
    _, validation = split_by_weld(IMBALANCED_WELDS, 0.2, 0)
    assert count_welds_by_label(validation) == {"good": 4, "bad": 1, "idle": 5}


def test_split_is_determined_by_seed():
    splits = [split_by_weld(IMBALANCED_WELDS, 0.2, seed) for seed in (0, 0, 1)]
    assert splits[0] == splits[1] != splits[2]


@pytest.mark.parametrize("good_count", [1, 9])
def test_validation_is_empty_without_two_classes(good_count):
    welds = create_welds(*[{"good"}] * good_count, {"bad"})
    assert split_by_weld(welds, 0.25, 0) == (welds, [])


def test_copies_of_a_recording_are_on_the_same_side():
    training, validation = split_by_weld(2 * create_welds(*[{"good"}, {"bad"}] * 4), 0.25, 0)
    assert len(validation) == 4
    assert not {weld.fingerprint for weld in training} & {weld.fingerprint for weld in validation}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sets(st.sampled_from(["a", "b", "c", "idle"])), max_size=15),
    st.fractions(0, 1).map(float),
)
def test_split_is_a_partition_with_every_label_in_training(label_sets, validation_fraction):
    welds = create_welds(*label_sets)
    training, validation = split_by_weld(welds, validation_fraction, 0)
    assert sorted(training + validation, key=lambda weld: int(weld.name)) == welds
    assert count_welds_by_label(training).keys() == count_welds_by_label(welds).keys()


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(3, 900), st.integers(0, 99))
def test_budget_retains_a_subset_with_every_label(budget, seed):
    welds = apply_label_budget(FULLY_LABELLED_WELDS, budget, seed)
    assert count_labelled_frames(welds) == min(budget, 800)
    assert count_welds_by_label(welds).keys() == {"idle", "a", "b"}
    for original, weld in zip(FULLY_LABELLED_WELDS, welds, strict=True):
        assert all(
            original.get_label(interval.start) == interval.label for interval in weld.intervals
        )


def test_budget_is_balanced_over_classes_and_welds():
    welds = apply_label_budget(FULLY_LABELLED_WELDS, 72, 0)
    frame_counts = Counter(interval.label for weld in welds for interval in weld.intervals)
    assert frame_counts == {"a": 32, "b": 32, "idle": 8}
    assert {len(weld.intervals) for weld in welds} == {9}
