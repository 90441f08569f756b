"""The conditions under which a weld is simulated."""

from dataclasses import dataclass
from typing import Literal, get_args

SimulatedFault = Literal[
    "shallow", "lost-focus", "dirty-glass", "gap", "lasting-fume", "humping", "blowout"
]
FAULTS: tuple[SimulatedFault, ...] = get_args(SimulatedFault)
"""Faults that no training set contains. The weld is not penetrated while one is active.

`humping`: the melt piles up in bright humps behind a narrow pool, and the keyhole is drawn out,
with a dark rear wall. `blowout`: a vaporising coating ejects the melt; the keyhole's rim is ragged
and its centre is a dark crater. Both look like a through-hole in places.
"""

Penetration = Literal["full", "none", "dip", "recovery", "marginal"]
"""`dip` is penetrated except for one interval, `recovery` is the reverse, and `marginal`
fluctuates around the threshold."""

IDLE_FRACTION = 0.06

type Interval = tuple[float, float]


@dataclass(frozen=True)
class Scenario:
    """Optional overrides. Intervals are (start, end) in seconds from the time the beam turns on."""

    penetration: Penetration | None = None
    """By default the weld's index selects it."""
    idle_s: float | None = None
    """Beam-off time before and after the weld. By default, 6% of the recording at each end."""
    fault_intervals_s: tuple[Interval, ...] | None = None
    """When the fault is active; by default, always. With no fault, penetration alone is lost."""
    still_from_s: float | None = None
    """From this time on, every frame is the same image with new sensor noise."""
    gain: float = 1.0
    shift_px: tuple[float, float] = (0.0, 0.0)
    """Camera displacement in x and y."""

    def get_idle_s(self, duration_s: float) -> float:
        """Return the beam-off time at each end of a recording of `duration_s`."""
        return IDLE_FRACTION * duration_s if self.idle_s is None else self.idle_s
