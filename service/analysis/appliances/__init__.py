"""Cycles, usage classes, co-use and unusual statuses of appliances."""
