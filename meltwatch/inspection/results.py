"""The result of a weld: its verdict, the reasons for it, and its defects."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from meltwatch.core.faults import Fault, FaultCode

Verdict = Literal["ok", "not_ok", "not_decidable"]
"""With the meanings of OPC 40001-101."""


@dataclass(frozen=True, slots=True)
class Defect:
    """A run of bad or unseen frames."""

    kind: Literal["bad", "unseen"]
    state: str
    """The most frequent state: a bad class or `idle`; or else `unknown`, `lost` or `frozen`."""
    first_frame: int
    last_frame: int
    start_ms: float
    """From the start of the weld."""
    length_ms: float
    start_mm: float | None
    length_mm: float | None
    over_limit: bool
    """False for a run within the run limit, which counts only towards `max_share`."""


def shift_defects(defects: Iterable[Defect], frame_offset: int) -> tuple[Defect, ...]:
    """Return copies of `defects` with `frame_offset` added to their frame numbers."""
    return tuple(
        replace(
            defect,
            first_frame=max(0, defect.first_frame + frame_offset),
            last_frame=max(0, defect.last_frame + frame_offset),
        )
        for defect in defects
    )


@dataclass(frozen=True, slots=True)
class WeldResult:
    """The evaluation of one weld."""

    verdict: Verdict
    reasons: tuple[str, ...]
    """Why the weld is not ok, most severe first."""
    reason_codes: tuple[FaultCode, ...]
    """The code of each reason."""
    first_frame: int | None
    """The first frame that is not idle; None if there was no beam."""
    last_frame: int | None
    start_s: float | None
    """On the frames' clock."""
    length_ms: float
    length_mm: float | None
    bad_share: float
    unseen_share: float
    defects: tuple[Defect, ...]

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(map(Fault, self.reason_codes, self.reasons, strict=True))

    def with_monitoring_faults(self, faults: Iterable[Fault]) -> Self:
        """Return a copy with `faults` appended. Any fault turns `ok` into `not_decidable`."""
        combined = dict.fromkeys((*self.faults, *faults))
        return replace(
            self,
            verdict="not_decidable" if combined and self.verdict == "ok" else self.verdict,
            reasons=tuple(fault.message for fault in combined),
            reason_codes=tuple(fault.code for fault in combined),
        )
