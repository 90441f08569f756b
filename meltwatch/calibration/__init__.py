"""Fitting of prototypes and OOD parameters for a trained network, without torch."""
