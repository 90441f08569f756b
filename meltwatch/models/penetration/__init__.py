"""Penetration models: the stored bundle, preprocessing and classification."""
