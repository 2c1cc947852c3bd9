"""Bytes to one tidy table, and that table to normalised readings."""
