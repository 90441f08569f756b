"""The PLC handshake and its transports. It is not a safety function."""
