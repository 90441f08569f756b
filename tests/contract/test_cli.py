"""The released commands, options and outputs still exist."""

import pytest

from tests.contract.probes import probe_command_outputs, probe_commands
from tests.contract.signatures import find_removals, load_snapshot

COMMANDS = load_snapshot("commands")
OUTPUTS = load_snapshot("outputs")


@pytest.fixture(scope="module")
def command_signatures():
    return probe_commands(list(COMMANDS))


@pytest.fixture(scope="module")
def output_signatures(released_directory):
    return probe_command_outputs(released_directory)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_keeps_arguments_and_options(command_signatures, command):
    assert find_removals(COMMANDS[command], command_signatures[command]) == []


@pytest.mark.parametrize("output", OUTPUTS)
def test_output_keeps_fields(output_signatures, output):
    assert find_removals(OUTPUTS[output], output_signatures[output]) == []
