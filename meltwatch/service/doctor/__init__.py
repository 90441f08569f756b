"""The diagnostics of `meltwatch doctor`: what would keep a station from running on this machine."""
