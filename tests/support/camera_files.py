"""Writers of the high-speed cameras' file formats, with the field offsets of real files."""

import struct

import numpy as np

EPOCH_S = 1_600_000_000
CINE_SETUP_OFFSET, CINE_SETUP_BYTES = 84, 10412
_CINE_SETUP_FIELDS = {"flip_x": 756, "flip_y": 760, "cfa": 808, "rotate": 884}


def pack_bits(samples, bit_count):
    """Pack each sample into `bit_count` bits, most significant bit first."""
    bits = (samples.reshape(-1, 1) >> np.arange(bit_count - 1, -1, -1)) & 1
    return np.packbits(bits.astype(np.uint8)).tobytes()


def save_cine(
    path, images, fps=1000, bit_depth=8, times_s=None, packed_bits=0, compression=0, **setup_fields
):
    """Write gray or RGB `images`. An empty `times_s` omits the tagged blocks."""
    count, height, width = images.shape[:3]
    times_s = np.arange(count) / fps if times_s is None else times_s
    setup = bytearray(CINE_SETUP_BYTES)
    struct.pack_into("<2sH", setup, 140, b"ST", CINE_SETUP_BYTES)
    fields = {768: fps, 800: 781, 896: bit_depth}
    fields |= {_CINE_SETUP_FIELDS[name]: value for name, value in setup_fields.items()}
    for offset, value in fields.items():
        struct.pack_into("<i", setup, offset, value)
    blocks = b""
    if len(times_s):
        timestamps = [(EPOCH_S << 32) + round(time_s * 2**32) for time_s in times_s]
        blocks = struct.pack(f"<IHH{count}Q", 8 + 8 * count, 1002, 0, *timestamps)
    stored = images[..., ::-1] if images.ndim == 4 else images
    frames = [
        pack_bits(image, packed_bits) if packed_bits else image[::-1].tobytes() for image in stored
    ]
    frame_bytes = len(frames[0])
    table_offset = CINE_SETUP_OFFSET + CINE_SETUP_BYTES + len(blocks)
    offsets = table_offset + 8 * count + (8 + frame_bytes) * np.arange(count, dtype="<i8")
    header_fields = compression, 1, 0, count, 0, count, 44, CINE_SETUP_OFFSET, table_offset
    header = struct.pack("<2s3H7IQ", b"CI", 44, *header_fields, EPOCH_S << 32)
    bit_count, packing = 8 * images[0, 0, 0].nbytes, {0: 0, 10: 256, 12: 1024}[packed_bits]
    bitmap = struct.pack("<3I2H2I16x", 40, width, height, 1, bit_count, packing, frame_bytes)
    data = b"".join(struct.pack("<2I", 8, frame_bytes) + frame for frame in frames)
    path.write_bytes(header + bitmap + setup + blocks + offsets.tobytes() + data)
    return path


def save_seq(path, images, fps=1000, bit_depth=8, times_s=None, image_format=100, compression=0):
    """Write a version 5 sequence, with rows padded to a multiple of 4 bytes."""
    count, height, width = images.shape[:3]
    times_s = np.arange(count) / fps if times_s is None else times_s
    rows = np.ascontiguousarray(images).view(np.uint8).reshape(count, height, -1)
    rows = np.pad(rows, ((0, 0), (0, 0), (0, -rows.shape[2] % 4)))
    image_bytes, block_bytes = rows[0].nbytes, rows[0].nbytes + 16
    header = bytearray(8192)
    struct.pack_into("<I24s2i", header, 0, 0xFEED, "Norpix seq".encode("utf-16-le"), 5, 1024)
    fields = width, height, 8 * images[0, 0, 0].nbytes, bit_depth, image_bytes, image_format
    struct.pack_into("<9Id", header, 548, *fields, count, 0, block_bytes, fps)
    struct.pack_into("<I", header, 620, compression)
    blocks = []
    for image, time_s in zip(rows, times_s, strict=True):
        seconds, microseconds = divmod(round(time_s * 1e6), 10**6)
        timestamp = struct.pack("<I2H8x", EPOCH_S + seconds, *divmod(microseconds, 1000))
        blocks.append(image.tobytes() + timestamp)
    path.write_bytes(header + b"".join(blocks))
    return path


def save_photron(
    path, images, fps=1000, bit_depth=8, packed=False, side="Lower", step=1, file_format="MRaw"
):
    """Write the header `path`, which is a `.cih` or `.cihx` file, and its `.mraw` file."""
    count, height, width = images.shape[:3]
    color_type, channel_count = ("Color", 3) if images.ndim == 4 else ("Mono", 1)
    bit_count = channel_count * (12 if packed else 8 * images.itemsize)
    path.with_suffix(".mraw").write_bytes(pack_bits(images, 12) if packed else images.tobytes())
    cih_text = (
        f"#Camera Information Header\r\nCamera Name : 溶接\r\nRecord Rate(fps) : {fps}\r\n"
        f"Total Frame : {count}\r\nSave Step : {step}\r\nImage Width : {width}\r\n"
        f"Image Height : {height}\r\nColor Type : {color_type}\r\nColor Bit : {bit_count}\r\n"
        f"File Format : {file_format}\r\nEffectiveBit Depth : {bit_depth}\r\n"
        f"EffectiveBit Side : {side}\r\n\r\n"
    )
    cihx_text = f"""\0\0CIHX\0<?xml version='1.0'?><cih><comment>溶接</comment>
        <imageFileInfo><fileFormat>{file_format}</fileFormat></imageFileInfo>
        <imageDataInfo><resolution><width>{width}</width><height>{height}</height></resolution>
        <colorInfo><type>{color_type}</type><bit>{bit_count}</bit></colorInfo>
        <effectiveBit><depth>{bit_depth}</depth><side>{side}</side></effectiveBit></imageDataInfo>
        <frameInfo><totalFrame>{count}</totalFrame><skipFrame>{step}</skipFrame></frameInfo>
        <recordInfo><recordRate>{fps}</recordRate></recordInfo></cih>\0\0"""
    path.write_bytes(cih_text.encode("shift_jis") if path.suffix == ".cih" else cihx_text.encode())
    return path


def save_npy(path, images, **_):
    np.save(path, images)
    return path


CAMERA_WRITERS = {".cine": save_cine, ".seq": save_seq, ".cihx": save_photron, ".cih": save_photron}


def save_recording_file(path, images, **options):
    """Write `images` in the format that the extension of `path` names."""
    return (CAMERA_WRITERS | {".npy": save_npy})[path.suffix](path, images, **options)


def get_data_path(path):
    return path.with_suffix(".mraw") if path.suffix in (".cih", ".cihx") else path
