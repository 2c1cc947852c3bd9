"""The tables and every query. Callers commit; nothing here does."""
