"""Row padding and packed pixel formats, which the bundled test camera cannot produce."""

import numpy as np
import pytest

from meltwatch.camera.genicam.config import BIT_DEPTHS
from meltwatch.camera.genicam.stream import PixelUnpacker


def pack_pixels(values, pixel_format):
    """Encode `values` as the pixel format naming convention specifies, without harvesters."""
    bit_depth = BIT_DEPTHS[pixel_format]
    if pixel_format == "Mono12Packed":
        pairs = np.append(values, [0] * (len(values) % 2)).astype(int).reshape(-1, 2)
        data = bytes(byte for a, b in pairs for byte in (a >> 4, a & 15 | (b & 15) << 4, b >> 4))
        return data[: -(-3 * len(values) // 2)]
    stride_bits = bit_depth if bit_depth == 8 or pixel_format.endswith("p") else 16
    bitstream = sum(int(value) << (stride_bits * index) for index, value in enumerate(values))
    return bitstream.to_bytes(-(-stride_bits * len(values) // 8), "little")


@pytest.mark.parametrize("pixel_format", BIT_DEPTHS)
@pytest.mark.parametrize("padding_bytes", [0, 3])
@pytest.mark.parametrize("width", [8, 11])
def test_image_is_unpacked_without_padding(pixel_format, padding_bytes, width):
    expected = np.random.default_rng(0).integers(0, 2 ** BIT_DEPTHS[pixel_format], (5, width))
    rows = expected if padding_bytes else [expected.ravel()]
    data = b"".join(pack_pixels(row, pixel_format) + b"\xff" * padding_bytes for row in rows)
    unpacker = PixelUnpacker(pixel_format, width, 5)
    pixels = unpacker.unpack_image(b"head" + data + b"chunk", 4, padding_bytes)
    assert np.array_equal(pixels, expected)
    assert pixels.itemsize == (1 if pixel_format == "Mono8" else 2)
    assert unpacker.get_image_size_bytes(padding_bytes) == len(data)
