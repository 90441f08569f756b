"""Data sets of weld recordings: labels, frame sampling and splits by weld."""
