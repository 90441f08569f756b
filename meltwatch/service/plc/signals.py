"""The values that a PLC and the station exchange, whatever the transport."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol


class PlcVerdict(IntEnum):
    """The values of OPC 40001-101's ResultEvaluationEnum."""

    UNDEFINED = 0
    OK = 1
    NOT_OK = 2
    NOT_DECIDABLE = 3


class PlcErrorCode(IntEnum):
    NONE = 0
    # Readiness errors last as long as their cause.
    NOT_READY = 1
    NOT_REAL = 2
    NO_EXPECTED_LENGTH = 3
    # Cycle errors describe the latest cycle, and last until the next start signal.
    STARTED_NOT_READY = 10
    UNKNOWN_PROGRAM = 11
    TEXT_TOO_LONG = 12
    CHANGED_IN_WELD = 13
    ENDED_EARLY = 14
    START_MISSED = 15
    NOT_ACKNOWLEDGED = 16
    PROGRAM_NOT_WRITTEN = 17
    PART_ID_NOT_WRITTEN = 18
    PART_TYPE_NOT_WRITTEN = 19
    UNKNOWN_PART_TYPE = 20
    INVALID_REWORK = 21


@dataclass(frozen=True)
class PlcInputs:
    """What the PLC writes."""

    weld_active: bool = False
    part_id: str = ""
    program: str = ""
    acknowledge: int = 0
    """The `result_weld_id` whose result the PLC has read."""
    part_type: str = ""
    """Empty for a single weld. For a part, `program` is not used."""
    rework_seams: tuple[int, ...] = ()
    """The seams to rework, from 1. Empty for an attempt at every seam."""


@dataclass(frozen=True)
class PlcOutputs:
    """What the PLC reads."""

    ready: bool = False
    heartbeat: int = 0
    state: str = ""
    good: bool = False
    welding: bool = False
    weld_id: int = 0
    simulated: bool = False
    commissioning: bool = False
    error_code: int = 0
    verdict: int = 0
    result_weld_id: int = 0
    result_part_id: str = ""
    result_program: str = ""
    result_part_type: str = ""
    seam_count: int = 0
    first_failed_seam: int = 0
    """From 1. It is also 0 for a failed part whose seams cannot be numbered with certainty."""
    seam_verdicts: tuple[int, ...] = ()
    """A PlcVerdict for each seam of the part type, in welding order."""
    result_valid: bool = False
    """This field must stay last, because transports write the outputs in field order."""


class PlcTransport(Protocol):
    """The observable state of a running transport, for `GET /api/plc`."""

    url: str
    outputs: PlcOutputs
    """The values that were last published."""

    @property
    def inputs(self) -> PlcInputs: ...
