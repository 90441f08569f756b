"""The acquisition and inference processes, and the typed messages that they exchange."""
