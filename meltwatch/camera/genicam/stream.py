"""Fetches buffers from a configured camera, and decodes them into frames."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from genicam import gentl
from harvesters.util.pfnc import Dictionary

from meltwatch.camera.frame import Frame, Pixels, SourceInfo
from meltwatch.camera.genicam.discovery import Callback, ImageAcquirer
from meltwatch.camera.genicam.feature_map import FeatureMap
from meltwatch.camera.genicam.sequencing import FrameClock, FrameCounter
from meltwatch.camera.genicam.transport import get_buffer_count
from meltwatch.core.errors import InputError

_MIN_FETCH_TIMEOUT_S = 0.001
"""harvesters interprets a timeout of 0 as infinite."""
_PACKING_GROUP_BYTES = 15
"""A common multiple of the packed group sizes: 3 bytes at 12 bits, and 5 bytes at 10 bits."""
_IMAGE_PAYLOAD_TYPES = (
    gentl.PAYLOADTYPE_INFO_IDS.PAYLOAD_TYPE_UNKNOWN,
    gentl.PAYLOADTYPE_INFO_IDS.PAYLOAD_TYPE_IMAGE,
    gentl.PAYLOADTYPE_INFO_IDS.PAYLOAD_TYPE_CHUNK_DATA,
)


class PixelUnpacker:
    """Decodes buffer bytes to an image. It removes the row padding, which harvesters does not."""

    def __init__(self, pixel_format: str, width: int, height: int) -> None:
        self._format = Dictionary.get_proxy(symbolic=pixel_format)
        self._shape: tuple[int, int] = (height, width)
        is_packed = self._format.alignment.is_packed()
        self._bits_per_pixel: int = round(
            8 * (self._format.depth_in_byte if is_packed else self._format.alignment.unpacked_size)
        )
        self._row_bytes: int = -(-width * self._bits_per_pixel // 8)

    def get_image_size_bytes(self, padding_bytes: int) -> int:
        """Return the size of one image with `padding_bytes` after each row."""
        height, width = self._shape
        if padding_bytes:
            return height * (self._row_bytes + padding_bytes)
        return -(-height * width * self._bits_per_pixel // 8)

    def unpack_image(self, data: bytes, offset: int, padding_bytes: int) -> Pixels:
        """Return the image at `offset`, as a view of `data` if no conversion is needed."""
        height, width = self._shape
        size_bytes = self.get_image_size_bytes(padding_bytes)
        rows: Pixels = np.frombuffer(data, np.uint8, size_bytes, offset)
        if padding_bytes:
            rows = rows.reshape(height, -1)[:, : self._row_bytes]
        else:
            rows = rows.reshape(1, -1)
        if self._bits_per_pixel % 8 and (fill_bytes := -rows.shape[1] % _PACKING_GROUP_BYTES):
            rows = np.pad(rows, ((0, 0), (0, fill_bytes)))
        values: Pixels = self._format.expand(rows.ravel()).reshape(len(rows), -1)
        return np.ascontiguousarray(values[:, : height * width // len(rows)]).reshape(self._shape)


class _FunctionCallback(Callback):  # type: ignore[misc]
    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function

    def emit(self, context: object = None) -> None:
        self._function()


class AcquisitionStream:
    """A running acquisition. It holds at most one buffer, so the driver's pool is not exhausted."""

    def __init__(
        self, acquirer: ImageAcquirer, features: FeatureMap, info: SourceInfo, is_usb: bool
    ) -> None:
        if len(acquirer.data_streams) != 1:
            raise InputError(f"{info.name} has several data streams. Use a camera with one.")
        self._acquirer = acquirer
        self._info = info
        self._data_stream = acquirer.data_streams[0].module
        self._unpacker = PixelUnpacker(str(info.settings["pixel_format"]), info.width, info.height)
        self._counter, self._clock = FrameCounter(), FrameClock()
        self._current_buffer: Any = None
        self._initial_underrun_count: int | None = None
        self._unsupported_properties: set[str] = set()
        device_tick_hz = self._read_property(acquirer.device, "timestamp_frequency")
        self._tick_hz = device_tick_hz or features.read_value("GevTimestampTickFrequency")
        buffer_bytes = features.read_value("PayloadSize") or self._unpacker.get_image_size_bytes(0)
        buffer_count = get_buffer_count(buffer_bytes, info.fps, is_usb)
        acquirer.num_buffers = max(acquirer.min_num_buffers, buffer_count)
        acquirer.start()

    def grab_frame(self, timeout_s: float) -> Frame | None:
        """Requeue the previous buffer, and return the next frame, or None after `timeout_s`."""
        deadline_s = time.monotonic() + timeout_s
        if self._initial_underrun_count is None:
            self._start_counting()
        while True:
            if self._current_buffer is not None:
                self._data_stream.queue_buffer(self._current_buffer)
            self._current_buffer = None
            remaining_s = max(deadline_s - time.monotonic(), _MIN_FETCH_TIMEOUT_S)
            self._current_buffer = self._acquirer.try_fetch(timeout=remaining_s, is_raw=True)
            if self._current_buffer is not None and (
                frame := self._create_frame(self._current_buffer)
            ):
                return frame
            if time.monotonic() >= deadline_s:
                return None

    def _start_counting(self) -> None:
        """Discard the buffers filled before the first grab, without counting them as lost."""
        acquirer = self._acquirer
        for _ in range(acquirer.num_buffers):
            stale_buffer = acquirer.try_fetch(timeout=_MIN_FETCH_TIMEOUT_S, is_raw=True)
            if stale_buffer is None:
                break
            self._data_stream.queue_buffer(stale_buffer)
        self._initial_underrun_count = self._read_property(self._data_stream, "num_underrun")
        # harvesters drops an incomplete buffer, and reports it only through this callback.
        callback = _FunctionCallback(self._counter.count_discarded_frame)
        acquirer.add_callback(acquirer.Events.INCOMPLETE_BUFFER, callback)

    def _create_frame(self, buffer: Any) -> Frame | None:
        received_s = time.monotonic()
        pixels = self._decode_buffer(buffer)
        if pixels is None:
            self._counter.count_discarded_frame()
            return None
        underrun_count = self._read_property(self._data_stream, "num_underrun")
        number = self._counter.assign_number(
            self._read_property(buffer, "frame_id"),
            underrun_count - (self._initial_underrun_count or 0),
            self._read_property(self._data_stream, "num_awaiting_delivery"),
        )
        camera_ns = self._read_property(buffer, "timestamp_ns")
        if not camera_ns and self._tick_hz:
            camera_ns = self._read_property(buffer, "timestamp") * 10**9 // int(self._tick_hz)
        return Frame(pixels, number, self._clock.assign_time_s(camera_ns, received_s))

    def _decode_buffer(self, buffer: Any) -> Pixels | None:
        """Return the image, or None if `buffer` is partly filled and so contains stale pixels."""
        if self._read_property(buffer, "payload_type") not in _IMAGE_PAYLOAD_TYPES:
            raise InputError(
                f"{self._info.name} sends compressed or multi-part data. "
                "Select uncompressed images in the vendor's viewer."
            )
        if self._read_property(buffer, "width") not in (0, self._info.width):
            return None
        offset = self._read_property(buffer, "image_offset")
        padding_bytes = self._read_property(buffer, "padding_x")
        data = buffer.raw_buffer
        filled_bytes = self._read_property(buffer, "size_filled") or len(data)
        if filled_bytes < offset + self._unpacker.get_image_size_bytes(padding_bytes):
            return None
        return self._unpacker.unpack_image(data, offset, padding_bytes)

    def _read_property(self, gentl_object: Any, name: str) -> int:
        """Return the property `name`, or 0 if the producer does not report it.

        Unsupported properties are cached, because raising an exception for each frame is slow.
        """
        if name in self._unsupported_properties:
            return 0
        try:
            return int(getattr(gentl_object, name))
        except gentl.GenericException as error:
            if isinstance(error, gentl.NotAvailableException | gentl.NotImplementedException):
                self._unsupported_properties.add(name)
            return 0
