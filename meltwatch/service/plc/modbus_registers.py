"""The Modbus register map: each field of PlcInputs and PlcOutputs, as big-endian registers."""

import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from meltwatch.inspection.part_type import MAX_SEAM_COUNT

REGISTER_BITS = 16

type Encoding = Literal["boolean", "unsigned", "text", "seam_mask", "array"]


class RegisterField(NamedTuple):
    name: str
    address: int
    register_count: int
    encoding: Encoding

    @property
    def end_address(self) -> int:
        """The first address after the field."""
        return self.address + self.register_count

    def encode_value(self, value: Any) -> list[int]:
        """Return the field's registers. Text that does not fit is truncated."""
        match self.encoding:
            case "boolean" | "unsigned":
                data = int(value).to_bytes(2 * self.register_count)
            case "text":
                size_bytes = 2 * self.register_count
                data = value.encode()[:size_bytes].ljust(size_bytes, b"\0")
            case "seam_mask":
                mask = sum(1 << (index - 1) for index in set(value))
                data = mask.to_bytes(2 * self.register_count, "little")
                return list(struct.unpack(f"<{self.register_count}H", data))
            case "array":
                return [*value, *[0] * (self.register_count - len(value))]
        return list(struct.unpack(f">{self.register_count}H", data))

    def decode_value(self, registers: Sequence[int]) -> Any:
        """Return the value of the field's `registers`. Raise ValueError for invalid contents."""
        data = struct.pack(f">{self.register_count}H", *registers)
        match self.encoding:
            case "boolean":
                if registers[0] > 1:
                    raise ValueError(f"{self.name} must be 0 or 1, got {registers[0]}")
                return bool(registers[0])
            case "unsigned":
                return int.from_bytes(data)
            case "text":
                return data.partition(b"\0")[0].decode()
            case "seam_mask":
                return tuple(
                    bit + 1
                    for bit in range(REGISTER_BITS * self.register_count)
                    if registers[bit // REGISTER_BITS] >> bit % REGISTER_BITS & 1
                )
            case "array":
                return tuple(registers)


def _allocate_fields(address: int, *layout: tuple[str, int, Encoding]) -> dict[str, RegisterField]:
    addresses = accumulate((count for _, count, _ in layout[:-1]), initial=address)
    return {
        name: RegisterField(name, start, count, encoding)
        for start, (name, count, encoding) in zip(addresses, layout, strict=True)
    }


INPUT_FIELDS = _allocate_fields(
    0,
    ("weld_active", 1, "boolean"),
    ("acknowledge", 2, "unsigned"),
    ("part_id", 40, "text"),
    ("program", 20, "text"),
    ("part_type", 20, "text"),
    ("rework_seams", MAX_SEAM_COUNT // REGISTER_BITS, "seam_mask"),
)
"""They fit one write request, which holds up to 121 registers."""
OUTPUT_FIELDS = _allocate_fields(
    100,
    ("ready", 1, "boolean"),
    ("heartbeat", 2, "unsigned"),
    ("good", 1, "boolean"),
    ("welding", 1, "boolean"),
    ("weld_id", 2, "unsigned"),
    ("simulated", 1, "boolean"),
    ("commissioning", 1, "boolean"),
    ("error_code", 1, "unsigned"),
    ("result_valid", 1, "boolean"),
    ("verdict", 1, "unsigned"),
    ("result_weld_id", 2, "unsigned"),
    ("first_failed_seam", 1, "unsigned"),
    ("seam_count", 1, "unsigned"),
    ("result_part_id", 40, "text"),
    ("result_program", 20, "text"),
    ("result_part_type", 20, "text"),
    ("state", 20, "text"),
) | _allocate_fields(300, ("seam_verdicts", MAX_SEAM_COUNT, "array"))
"""All but `seam_verdicts` fit one read request, which holds up to 125 registers."""
REGISTER_COUNT = OUTPUT_FIELDS["seam_verdicts"].end_address


def decode_write(address: int, registers: Sequence[int]) -> dict[str, Any]:
    """Return the inputs that a write of `registers` at `address` sets, by field name.

    Raises:
        LookupError: The write does not consist of whole input fields. Part of a text would
            combine with stale registers, and could name another part or program.
        ValueError: A value is invalid.
    """
    end_address = address + len(registers)
    fields = [
        field
        for field in INPUT_FIELDS.values()
        if address <= field.address and field.end_address <= end_address
    ]
    if sum(field.register_count for field in fields) != len(registers):
        raise LookupError(f"registers {address} to {end_address - 1} are not whole input fields")
    return {
        field.name: field.decode_value(
            registers[field.address - address : field.end_address - address]
        )
        for field in fields
    }
