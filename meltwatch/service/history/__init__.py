"""Weld history: record writing, crash recovery, alarms, storage health, backups and reports."""
