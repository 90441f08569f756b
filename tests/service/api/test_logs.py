import json
import logging
import os

from meltwatch.service.config.settings import LogSettings
from meltwatch.service.log_handler import NonBlockingLogHandler, configure_logging

logger = logging.getLogger("meltwatch.test")


def capture_lines(tmp_path, **settings):
    with (
        (tmp_path / "log").open("wb") as file,
        configure_logging(LogSettings(**settings), file.fileno()),
    ):
        logger.info("A weld", extra={"json_fields": {"weld_id": 7}})
        logger.warning("Part %s", "a\nb")
    return (tmp_path / "log").read_text().splitlines()


def test_json_line_has_level_message_and_extra_fields(tmp_path):
    weld, warning = map(json.loads, capture_lines(tmp_path, format="json", level="info"))
    assert (weld["weld_id"], warning["level"], warning["message"]) == (7, "warning", "Part a\nb")


def test_plain_format_indents_continuation_lines(tmp_path):
    entry, continuation = capture_lines(tmp_path)
    assert (entry.split(" ", 1)[1], continuation) == ("WARNING Part a", "  b")


def test_stalled_reader_causes_dropped_lines_and_no_blocking():
    read_fd, write_fd = os.pipe()
    initial_count = NonBlockingLogHandler.dropped_line_count
    with configure_logging(LogSettings(), write_fd):
        for _ in range(1500):
            logger.warning("x" * 1000)
    assert NonBlockingLogHandler.dropped_line_count - initial_count > 300
    # write_fd stays open, because the blocked thread still has lines for it.
    os.close(read_fd)
