"""Readers for videos, image directories and TIFF stacks, and the native recording format."""
