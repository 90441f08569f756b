"""Logs to standard error through a bounded queue, so that a stalled reader blocks nothing."""

import json
import logging
import os
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from meltwatch.service.config.settings import LogSettings

MAX_QUEUED_LINES = 1000
MAX_MESSAGE_CHARACTERS = 8000
FLUSH_TIMEOUT_S = 0.5
STDERR_FD = 2


class NonBlockingLogHandler(logging.Handler):
    """Drops, and counts, the lines that do not fit in its queue.

    In JSON format, the items of a record's `json_fields` attribute are added to its line.
    """

    dropped_line_count = 0
    """The total over every handler in this process."""

    def __init__(self, use_json: bool, output_fd: int) -> None:
        super().__init__()
        self._use_json, self._output_fd = use_json, output_fd
        self._lines: queue.Queue[str | None] = queue.Queue(MAX_QUEUED_LINES)
        self._writer = threading.Thread(target=self._write_lines, name="logs", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self.format(record)[:MAX_MESSAGE_CHARACTERS]
        if self._use_json:
            fields = {"time": timestamp, "level": record.levelname.lower(), "logger": record.name}
            line = json.dumps(fields | {"message": message} | getattr(record, "json_fields", {}))
        else:  # Continuation lines are indented, so that a client's text cannot forge an entry.
            line = f"{timestamp} {record.levelname} " + "\n  ".join(message.splitlines())
        try:
            self._lines.put_nowait(line)
        except queue.Full:
            NonBlockingLogHandler.dropped_line_count += 1

    def stop_writer(self) -> None:
        """Write the queued lines, waiting at most twice FLUSH_TIMEOUT_S."""
        with suppress(queue.Full):
            self._lines.put(None, timeout=FLUSH_TIMEOUT_S)
            self._writer.join(FLUSH_TIMEOUT_S)

    def _write_lines(self) -> None:
        # Blocked in sys.stderr, this thread would hold a lock that the interpreter needs at exit.
        while (line := self._lines.get()) is not None:
            unwritten = f"{line}\n".encode(errors="replace")
            with suppress(OSError):
                while unwritten:
                    unwritten = unwritten[os.write(self._output_fd, unwritten) :]


@contextmanager
def configure_logging(settings: LogSettings, output_fd: int = STDERR_FD) -> Iterator[None]:
    """Within the block, log Meltwatch's records from `settings.level`, and libraries' warnings."""
    handler = NonBlockingLogHandler(settings.format == "json", output_fd)
    handler.setLevel(settings.level.upper())
    logging.getLogger("meltwatch").setLevel(logging.INFO)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        handler.stop_writer()
