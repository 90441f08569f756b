"""The station's service: frame pipeline, storage, recording, PLC interface and web API."""
