"""Offline use of a penetration model: recording analysis, dataset metrics, latency and reports."""
