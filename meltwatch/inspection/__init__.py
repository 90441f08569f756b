"""From frame predictions to weld verdicts: pure state machines with no I/O."""
