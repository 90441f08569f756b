"""The functions that `import meltwatch` exports, and that the offline commands call."""
