"""Simulated welds: the process, and its image in a coaxial camera."""
