"""Labelled datasets of scripted welds."""

from meltwatch.datasets.welds.dataset import open_dataset
from meltwatch.datasets.welds.labels import group_frame_labels, write_labels
from tests.support.scripts import PREDICTIONS, record_script

HTML_WELD_NAME = "<img src=x onerror=alert(1)>'"
MIXED_WELDS = {
    "good": ("II" + "G" * 38 + "UB", "II" + "G" * 40),
    "bad": ("B" * 18 + "GU", "B" * 20),
    HTML_WELD_NAME: ("G" * 20, "B" * 20),
}


def write_scripted_dataset(directory, welds):
    """Write and open a dataset. `welds` maps a name to its image script and its label script."""
    intervals = {}
    for name, (image_script, label_script) in welds.items():
        record_script(directory / name, image_script)
        intervals[name] = group_frame_labels([PREDICTIONS[letter].state for letter in label_script])
    write_labels(directory / "labels.csv", intervals)
    return open_dataset(directory)
