"""Kills a running station at random times, and compares its records with its published events.

Run: python -m benchmarks.crashes [KILLS]. The welds are simulated.
"""

import random
import sys
import tempfile
from pathlib import Path

from tests.support.crash_injection import KillPoint, run_crash_test


def sample_kill_points(kill_count: int, seed: int) -> list[KillPoint]:
    """Every second kill directly follows an event, where storing and publishing could race."""
    rng = random.Random(seed)
    return [
        (rng.choice(["start", "defect", "end"]), rng.uniform(0, 0.002))
        if index % 2
        else ("start", rng.uniform(0, 8))
        for index in range(kill_count)
    ]


def main() -> None:
    kill_count = int(sys.argv[1]) if sys.argv[1:] else 20
    with tempfile.TemporaryDirectory() as directory:
        counts = run_crash_test(Path(directory), sample_kill_points(kill_count, seed=1))
    print(f"{kill_count} kills. Welds: {dict(counts)}")
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
