"""The settings classes of a station, and the loader of station.toml."""
