"""Whether real-time inference delays a camera driver's packet thread on two cores.

    python -m benchmarks.driver_threads [--seconds 5]

Both are simulated. The packet thread wakes every millisecond. The inference process has two
threads, which compute for 60 ms of every 100 ms: within INFERENCE_CLASS's CPU budget. It needs
permission for SCHED_FIFO.
"""

import argparse
import hashlib
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from meltwatch.service.ipc.scheduling import (
    INFERENCE_CLASS,
    DriverThreadScheduler,
    RealtimeScheduler,
)

PACKET_INTERVAL_S = 0.001
BURST_S, BURST_PERIOD_S = 0.06, 0.1


def compute_until(deadline_s: float) -> None:
    data = bytes(2**20)
    while time.monotonic() < deadline_s:
        hashlib.sha256(data)  # Releases the GIL, as ONNX Runtime does.


def run_inference_load(duration_s: float) -> None:
    scheduler = RealtimeScheduler(INFERENCE_CLASS, enabled=True)
    with ThreadPoolExecutor(1) as executor:
        scheduler.thread_ids.append(executor.submit(threading.get_native_id).result())
        for _ in range(round(duration_s / BURST_PERIOD_S)):
            scheduler.update_policy(start_s := time.monotonic())
            future = executor.submit(compute_until, start_s + BURST_S)
            compute_until(start_s + BURST_S)
            future.result()
            time.sleep(BURST_PERIOD_S - BURST_S)


def measure_delays_ms(duration_s: float, is_promoted: bool) -> list[float]:
    """Return the lateness of each wake-up of the packet thread."""
    load = multiprocessing.get_context("fork").Process(target=run_inference_load, args=[duration_s])
    load.start()
    delays_ms: list[float] = []
    is_scheduled = threading.Event()

    def receive_packets() -> None:
        is_scheduled.wait()
        while load.is_alive():
            due_s = time.monotonic() + PACKET_INTERVAL_S
            time.sleep(PACKET_INTERVAL_S)
            delays_ms.append(1000 * (time.monotonic() - due_s))

    packet_thread = threading.Thread(target=receive_packets)
    packet_thread.start()
    DriverThreadScheduler(is_promoted).update_policy(time.monotonic())
    if is_promoted and not os.sched_getparam(packet_thread.native_id or 0).sched_priority:
        print("SCHED_FIFO is not permitted, so both rows show normal scheduling.")
    is_scheduled.set()
    packet_thread.join()
    return delays_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="The duration of each row.")
    duration_s = parser.parse_args().seconds
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print("| Packet thread | Wake-ups | Delay, p99 ms | Maximum ms |\n|---|---|---|---|")
    for name, is_promoted in (("SCHED_OTHER", False), ("DRIVER_CLASS", True)):
        delays_ms = measure_delays_ms(duration_s, is_promoted)
        p99_ms = np.percentile(delays_ms, 99)
        print(f"| {name} | {len(delays_ms)} | {p99_ms:.2f} | {max(delays_ms):.2f} |")


if __name__ == "__main__":
    main()
