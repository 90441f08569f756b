"""The live state of a station: its welds, its selected model and its readiness."""
