"""Time rules that classification and weld tracking share."""

MAX_FRAME_GAP_S = 0.25
"""Applies unless three frame periods are longer."""


def get_max_frame_gap_s(fps: float) -> float:
    """Return the longest interval between two frames of an uninterrupted stream."""
    return max(MAX_FRAME_GAP_S, 3 / fps)
