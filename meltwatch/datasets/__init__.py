"""Data sets of labelled weld recordings and of measured grooves."""
