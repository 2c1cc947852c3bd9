"""Seeded fleets that know their own truth."""
