"""Child processes, their supervision and scheduling, and the shared-memory ring buffer."""
