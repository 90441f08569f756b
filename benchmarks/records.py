"""Compares response times for 1,000 and 100,000 welds, and for welds of 1 s and 10 minutes.

Run: python -m benchmarks.records. The welds are simulated. Times are medians of HTTP calls.
The last table times the database checks of a start, and the full check that runs after it.
"""

import random
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from meltwatch.camera.recordings.metadata import TIMESTAMPS_FILE, format_image_stem
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.core.states import NOT_PENETRATED, PENETRATED
from meltwatch.service.storage.data_directory import DATABASE_FILE, get_recording_directory
from meltwatch.service.storage.integrity import check_data_directory, check_integrity
from meltwatch.service.storage.recordings import store_recording_metadata
from tests.support.record_factory import (
    CYCLE_S,
    insert_recording,
    insert_trace,
    insert_weld,
    insert_welds,
    open_transaction,
)
from tests.support.server import StationProcess

SMALL_WELD_COUNT, LARGE_WELD_COUNT = 1_000, 100_000
SHORT_FRAME_COUNT, LONG_FRAME_COUNT = 200, 120_000
CALL_COUNT = 40
NOW = time.time()


def _format_time_at(weld_count: int, fraction: float) -> str:
    """Return the ISO time by which `fraction` of the welds had started."""
    timestamp = datetime.fromtimestamp(NOW - CYCLE_S * weld_count * (1 - fraction), UTC)
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ")


SEARCH_QUERIES: dict[str, Callable[[int], str]] = {
    "newest page": lambda size: "",
    "a page far back": lambda size: f"before={size // 10}",
    "one verdict": lambda size: "verdict=not_ok&limit=20",
    "one program": lambda size: "program=tab",
    "one old part": lambda size: "part_id=0000123",
    "text in every part id": lambda size: "part_id=lid-",
    "text in none": lambda size: "part_id=xyz",
    "dates": lambda size: f"since={_format_time_at(size, 0)}&until={_format_time_at(size, 0.5)}",
    "dates, far back": lambda size: f"until={_format_time_at(size, 0.9)}&before={size // 10}",
    "dates and verdict": lambda size: f"until={_format_time_at(size, 0.5)}&verdict=not_ok&limit=20",
    "labelled": lambda size: "labelled=true",
    "two letters in none": lambda size: "part_id=xy",
    "text and old dates": lambda size: f"part_id=lid-&until={_format_time_at(size, 0.5)}",
}
REVIEW_PATHS: dict[str, Callable[[int], str]] = {
    "open": lambda size: "",
    "whole trace": lambda size: "/trace",
    "a window of the trace": lambda size: (
        f"/trace?start={(start := random.randrange(size - 99))}&end={start + 99}"
    ),
    "a random frame": lambda size: f"/frames/{random.randrange(size)}",
    "its explanation": lambda size: f"/frames/{random.randrange(size)}/explanation",
    "report": lambda size: "/report",
}


def insert_review_welds(data_directory: Path) -> None:
    """Insert a short and a long weld, with their frame counts as ids. Images are hard links."""
    with open_transaction(data_directory) as connection:
        for frame_count in (SHORT_FRAME_COUNT, LONG_FRAME_COUNT):
            insert_weld(connection, frame_count)
            insert_trace(
                connection, frame_count, [PENETRATED] * (frame_count - 3) + [NOT_PENETRATED] * 3
            )
            recording_info = insert_recording(
                connection,
                data_directory,
                frame_count,
                generate_weld(0, 0, SHORT_FRAME_COUNT),
                SHORT_FRAME_COUNT,
            )
            store_recording_metadata(
                connection,
                frame_count,
                recording_info.model_copy(update={"last_frame": frame_count - 1}),
            )
    directory = get_recording_directory(data_directory, LONG_FRAME_COUNT)
    with (directory / TIMESTAMPS_FILE).open("a") as timestamps_file:
        for number in range(SHORT_FRAME_COUNT, LONG_FRAME_COUNT):
            image_path = directory / f"{format_image_stem(number % SHORT_FRAME_COUNT)}.png"
            (directory / f"{format_image_stem(number)}.png").hardlink_to(image_path)
            timestamps_file.write(f"{number},{number / 200}\n")


def print_comparison(name: str, calls: dict[int, Callable[[int], object]]) -> None:
    """Interleave the calls, so that machine noise affects both sizes."""
    times_ms: dict[int, list[float]] = {size: [] for size in calls}
    for _ in range(CALL_COUNT):
        for size, call in calls.items():
            start_s = time.perf_counter()
            call(size)
            times_ms[size].append(1000 * (time.perf_counter() - start_s))
    small, large = map(median, times_ms.values())
    print(f"{name:24}{small:9.2f} ms{large:9.2f} ms{large / small:7.2f}x")


def create_request_function(
    station: StationProcess, path: str, format_suffix: Callable[[int], str]
) -> Callable[[int], object]:
    return lambda size: station.client.get(
        path.format(size) + format_suffix(size)
    ).raise_for_status()


def start_station(data_directory: Path) -> StationProcess:
    return StationProcess(
        "serve", "--source", "none", "--model", "demo", "--data-dir", data_directory
    )


def time_integrity_checks(data_directory: Path, weld_count: int) -> None:
    """Add a short trace to each weld, and print the duration of each check."""
    with open_transaction(data_directory) as connection:
        for weld_id in range(1, weld_count + 1):
            insert_trace(connection, weld_id, [PENETRATED] * SHORT_FRAME_COUNT)
    path = data_directory / DATABASE_FILE
    print(f"\n{weld_count:,} welds with traces, {path.stat().st_size / 1e6:.0f} MB")
    for check, argument in ((check_data_directory, data_directory), (check_integrity, path)):
        start_s, start_cpu_s = time.perf_counter(), time.process_time()
        check(argument)
        elapsed_s, cpu_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
        print(f"{check.__name__:24}{1000 * elapsed_s:9.1f} ms{1000 * cpu_s:9.1f} ms of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        for weld_count in (SMALL_WELD_COUNT, LARGE_WELD_COUNT):
            with open_transaction(Path(temporary_directory, str(weld_count))) as connection:
                insert_welds(connection, weld_count, NOW)
        insert_review_welds(Path(temporary_directory, "long"))
        print(f"{'Welds':24}{SMALL_WELD_COUNT:12,}{LARGE_WELD_COUNT:12,}")
        with (
            start_station(Path(temporary_directory, str(SMALL_WELD_COUNT))) as small_station,
            start_station(Path(temporary_directory, str(LARGE_WELD_COUNT))) as large_station,
        ):
            for name, query in SEARCH_QUERIES.items():
                stations = {SMALL_WELD_COUNT: small_station, LARGE_WELD_COUNT: large_station}
                print_comparison(
                    name,
                    {
                        size: create_request_function(station, "/api/welds?", query)
                        for size, station in stations.items()
                    },
                )
        print(f"\n{'Frames':24}{SHORT_FRAME_COUNT:12,}{LONG_FRAME_COUNT:12,}")
        with start_station(Path(temporary_directory, "long")) as station:
            for name, format_suffix in REVIEW_PATHS.items():
                print_comparison(
                    name,
                    dict.fromkeys(
                        (SHORT_FRAME_COUNT, LONG_FRAME_COUNT),
                        create_request_function(station, "/api/welds/{}", format_suffix),
                    ),
                )
        for weld_count in (SMALL_WELD_COUNT, LARGE_WELD_COUNT):
            time_integrity_checks(Path(temporary_directory, str(weld_count)), weld_count)


if __name__ == "__main__":
    main()
