"""Offline reports: self-contained HTML files that make no network request."""
