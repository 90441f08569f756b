"""The REST and WebSocket routes, one router per module.

A route that blocks is a plain function, which FastAPI runs on a thread. Docstrings appear in /docs.
"""
