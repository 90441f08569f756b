"""Injects faults into a real station at random times, each during an otherwise ok weld.

python -m benchmarks.faults --faults 100
"""

import argparse
import json

from tests.support.fault_injection import run_fault_injection


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(json.dumps(run_fault_injection(options.faults, options.seed)))


if __name__ == "__main__":
    main()
