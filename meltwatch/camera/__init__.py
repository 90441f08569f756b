"""Frames and their sources: GenICam cameras, recordings and simulated welds."""
