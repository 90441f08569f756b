"""Weld recordings: writing them, enforcing their size limits, and rendering their frames."""
