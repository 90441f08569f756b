"""Reads CSV, TSV and xlsx tables: labels, measured grooves and planned settings."""
