"""The `loadlens` command."""
