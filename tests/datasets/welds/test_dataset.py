import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.dataset import build_dataset, open_dataset, open_weld
from meltwatch.datasets.welds.labels import LabelInterval, read_labels, write_labels
from tests.support.recordings import (
    generate_images,
    save_images,
    save_native_recording,
    save_video,
    truncate_file,
)

HEADER = "weld,start,end,label\n"
NATIVE_INTERVALS = {"=a": [LabelInterval(0, 3, "good")], "b, 2": [LabelInterval(1, 2, "@bad")]}


@pytest.fixture
def dataset_directory(tmp_path):
    save_images(tmp_path / "Weld 10", generate_images(seed=1))
    save_video(tmp_path / "Weld 2.mkv", generate_images(seed=2))
    save_images(tmp_path / "007", generate_images(seed=3))
    return tmp_path


def open_with_labels(dataset_directory, text, **options):
    (dataset_directory / "labels.csv").write_text(text, "utf-8")
    return open_dataset(dataset_directory, **options)


def test_rows_label_only_their_intervals(dataset_directory):
    dataset = open_with_labels(
        dataset_directory, HEADER + "Weld 10,2,4,good\nWeld 10,8,,idle\nWeld 2.mkv,,,bad\n"
    )
    unlabelled, video, images = dataset.welds
    assert [weld.name for weld in dataset.welds] == ["007", "Weld 2.mkv", "Weld 10"]
    assert (dataset.classes, dataset.width, dataset.height) == (["bad", "good"], 64, 48)
    assert (dataset.fps, dataset.simulated) == (None, False)
    assert (unlabelled.intervals, video.intervals) == ([], [LabelInterval(0, 11, "bad")])
    assert [images.get_label(number) for number in (1, 2, 4, 5, 11)] == [
        None,
        "good",
        "good",
        None,
        "idle",
    ]


def test_get_label_with_unsorted_intervals(dataset_directory):
    weld = open_weld(
        dataset_directory / "007",
        [LabelInterval(9, 9, "c"), LabelInterval(1, 2, "a"), LabelInterval(3, 5, "b")],
    )
    assert "".join(weld.get_label(number) or "-" for number in range(12)) == "-aabbb---c--"


def test_spreadsheet_export_is_normalized(dataset_directory):
    dataset = open_with_labels(
        dataset_directory,
        "\ufeffTrial 4;;;\r\n\r\nLabel;Weld;Start;End\r\n Not Penetrated ;weld 2;0,0;5\r\n;;;\r\n"
        "not-penetrated;WELD 2.MKV;3;7\r\nNOT_PENETRATED.;7;;\r\n",
    )
    assert [weld.intervals for weld in dataset.welds] == [
        [LabelInterval(0, 11, "not_penetrated")],
        [LabelInterval(0, 7, "not_penetrated")],
        [],
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "has no labels"),
        ("007,0,5,", "row 2 has no label"),
        (",0,5,good", "row 2 names no weld"),
        ("Weld 100,,,good", "row 2: there is no recording 'Weld 100'.*Is it Weld 10"),
        ("../007,,,good", "no recording"),
        ("007,0,12,good", "no frame 12. Its frames are 0 to 11"),
        ("007,12,,good", "no frame 12"),
        ("007,5,2,good", "before its start"),
        ("007,-1,2,good", "'-1' is not a frame number"),
        ("007,0,2.5,good", "'2.5' is not a frame number"),
        ("007,0,last,good", "'last' is not a frame number"),
        ("007,,,Unknown", "cannot be a label"),
        ("007,0,9,good\n007,1,2,good\n007,9,11,bad", "frame 9 .* good in row 2 and bad in row 4"),
    ],
)
def test_invalid_row_is_reported(dataset_directory, rows, message):
    with pytest.raises(InputError, match=message):
        open_with_labels(dataset_directory, HEADER + rows)


def test_mixed_frame_sizes_are_rejected(dataset_directory):
    save_images(dataset_directory / "small", generate_images(size=(32, 32)))
    with pytest.raises(InputError, match="007 is 64x48 and small is 32x32"):
        open_with_labels(dataset_directory, HEADER + "007,,,good")


def test_verify_detects_corrupt_frame(dataset_directory):
    truncate_file(dataset_directory / "007" / "frame4.png", 0.5)
    with pytest.raises(InputError, match=r"frame4\.png is damaged"):
        open_with_labels(dataset_directory, HEADER + "007,,,good", verify=True)


def test_label_past_end_of_truncated_file_reports_truncation(dataset_directory):
    truncate_file(dataset_directory / "Weld 2.mkv", 0.6)
    with pytest.raises(InputError, match=r"Weld 2\.mkv is (cut short|truncated)"):
        open_with_labels(dataset_directory, HEADER + "Weld 2.mkv,0,11,good")


def test_class_directories_provide_labels(tmp_path):
    save_images(tmp_path / "Good" / "a", generate_images(seed=1))
    save_video(tmp_path / "Good" / "b.avi", generate_images(seed=2))
    save_images(tmp_path / "Too shallow", generate_images(5))
    save_images(tmp_path / "unlabelled" / "a", generate_images(seed=3))
    assert {weld.name: weld.intervals for weld in open_dataset(tmp_path).welds} == {
        "Good/a": [LabelInterval(0, 11, "good")],
        "Good/b.avi": [LabelInterval(0, 11, "good")],
        "Too shallow": [LabelInterval(0, 4, "too_shallow")],
        "unlabelled/a": [],
    }


def test_empty_class_directory_is_rejected(tmp_path):
    save_images(tmp_path / "good", generate_images(2))
    (tmp_path / "spatter").mkdir()
    with pytest.raises(InputError, match="spatter has no frames"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("save_recording", "names"), [(save_images, ["run1", "run2"]), (save_native_recording, "ab")]
)
def test_weld_directories_are_not_interpreted_as_classes(tmp_path, save_recording, names):
    for name in names:
        save_recording(tmp_path / name, generate_images(2))
    with pytest.raises(InputError, match=r"has no labels\.csv"):
        open_dataset(tmp_path)


@pytest.fixture
def native_directory(tmp_path):
    for seed, name in enumerate(NATIVE_INTERVALS):
        settings = {"gamma": 1.0, "exposure_us": 50.0 + seed}
        save_native_recording(
            tmp_path / name, generate_images(4, seed), settings=settings, simulated=bool(seed)
        )
    write_labels(tmp_path / "labels.csv", NATIVE_INTERVALS)
    return tmp_path


def test_dataset_has_the_common_properties_of_its_recordings(native_directory):
    dataset = open_dataset(native_directory)
    assert (dataset.fps, dataset.settings, dataset.simulated) == (500, {"gamma": 1.0}, True)


def test_built_dataset_equals_opened_dataset(native_directory):
    welds = [
        open_weld(native_directory / name, intervals)
        for name, intervals in NATIVE_INTERVALS.items()
    ]
    assert build_dataset(native_directory, welds) == open_dataset(native_directory)


def test_written_labels_escape_formulas(native_directory):
    assert "\n'=a,0,3,good\n" in (native_directory / "labels.csv").read_text()


@pytest.mark.parametrize(("encoding", "expected"), [("gb18030", True), ("utf-8", False)])
def test_labels_in_legacy_code_page_produce_warning(tmp_path, caplog, encoding, expected):
    (tmp_path / "labels.csv").write_text(HEADER + "007,,,熔透\n", encoding)
    read_labels(tmp_path / "labels.csv")
    assert ("save it as CSV UTF-8" in caplog.text) == expected


@pytest.mark.skipif("MELTWATCH_DATA" not in os.environ, reason="MELTWATCH_DATA is not set")
def test_real_tig_dataset_opens():
    dataset = open_dataset(Path(os.environ["MELTWATCH_DATA"], "tig-ss304"), verify=True)
    assert (len(dataset.welds), sum(weld.frame_count for weld in dataset.welds)) == (37, 179)
    assert (len(dataset.classes), dataset.width, dataset.height) == (6, 640, 350)


def test_dim_weld_uses_dataset_bit_depth(tmp_path):
    for name, peak in ("penetrated", 4000), ("not_penetrated", 1000):
        (weld_directory := tmp_path / name / "weld").mkdir(parents=True)
        cv2.imwrite(
            weld_directory / "0.png", np.arange(peak - 600, peak, dtype=np.uint16).reshape(20, 30)
        )
    dataset = open_dataset(tmp_path)
    assert dataset.bit_depth == 12
    for weld in dataset.welds:
        with weld.open_recording() as recording:
            assert recording.info.bit_depth == 12
