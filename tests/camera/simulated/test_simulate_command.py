"""The scenario options of `meltwatch simulate`."""

import pytest
from typer.testing import CliRunner

from meltwatch.cli.simulate import commands
from meltwatch.core.errors import InputError
from meltwatch.datasets.welds.dataset import open_dataset
from meltwatch.datasets.welds.labels import LabelInterval


def run_simulate(output_directory, options):
    arguments = f"--welds 1 --frames 100 --width 64 --height 64 {options}".split()
    result = CliRunner().invoke(
        commands, [str(output_directory), *arguments], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output


def test_options_set_the_frame_rate_and_the_fault_interval(tmp_path):
    run_simulate(tmp_path, "--fps 1000 --idle-ms 10 --fault blowout --fault-ms 20,50")
    dataset = open_dataset(tmp_path)
    assert dataset.fps == pytest.approx(1000)
    assert dataset.welds[0].intervals[1:4] == [
        LabelInterval(10, 29, "penetrated"),
        LabelInterval(30, 59, "not_penetrated"),
        LabelInterval(60, 89, "penetrated"),
    ]


@pytest.mark.parametrize(
    "options",
    [
        "--fps 1 --frames 6000",
        "--idle-ms 250",
        "--fault-ms 20",
        "--fault-ms 50,20",
        "--fault-ms 900,950",
        "--still-from-ms 900",
        "--shift-px nan,0",
    ],
)
def test_ineffective_option_is_refused(tmp_path, options):
    with pytest.raises(InputError, match=options.split()[0]):
        run_simulate(tmp_path / "welds", options)
    assert not (tmp_path / "welds").exists()
