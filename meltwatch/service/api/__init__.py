"""The HTTP and WebSocket interface. No other package imports FastAPI, Starlette or uvicorn."""
