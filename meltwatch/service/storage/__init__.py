"""The data directory and its SQLite database. No other package contains SQL or imports sqlite3."""
