"""Measures model accuracy on held-out simulated welds, with and without faults.

    python -m benchmarks.accuracy demo
    python -m benchmarks.accuracy MODEL... --look self-lit --welds 40

Each frame is rendered once and classified by every model. No other data set uses these seeds.
"""

import argparse
import json
from functools import partial

import cv2

from meltwatch.camera.simulated.weld import FAULTS, generate_weld
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.classifier import FrameClassifier
from tests.support.simulated_accuracy import evaluate_classifiers

METRICS = {
    "correct_rate": ("correct", "frames"),
    "accuracy": ("nearest_correct", "frames"),
    "false_ok_rate": ("bad_passed", "bad"),
    "unknown_rate": ("unknown", "frames"),
    "brier_score": ("squared_error", "known"),
}
"""The numerator and denominator of each metric, as keys of the outcome counts."""


def print_rows(case, totals):
    for (model_name, gain), counts in totals.items():
        row = {"model": model_name, "case": case, "gain": gain, "frames": counts["frames"]}
        for metric, (numerator, denominator) in METRICS.items():
            if counts[denominator]:
                row[metric] = round(counts[numerator] / counts[denominator], 5)
        for quality, verdict in (("good", "ok"), ("bad", "not_ok")):
            passed_count = counts[f"{verdict} welds passed"]
            row[f"{quality}_welds_passed"] = f"{passed_count:d}/{counts[f'{verdict} welds']}"
        print(json.dumps(row), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--look", choices=["lit", "self-lit"], default="lit")
    parser.add_argument("--welds", type=int, default=200)
    parser.add_argument("--fault-welds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=9000)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    classifiers = {name: FrameClassifier(load_model(name)) for name in options.models}
    card = load_model(options.models[0]).card
    create_weld = partial(generate_weld, look=options.look, size=(card.width, card.height))
    welds = (create_weld(options.seed, index) for index in range(options.welds))
    print_rows("no fault", evaluate_classifiers(classifiers, welds, gains=(0.8, 1.2)))
    for seed, fault in enumerate(FAULTS, options.seed + 1):
        welds = (create_weld(seed, index, fault=fault) for index in range(options.fault_welds))
        print_rows(fault, evaluate_classifiers(classifiers, welds))


if __name__ == "__main__":
    main()
