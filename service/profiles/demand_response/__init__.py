"""Demand response on stored sites: whom to call, recording events, and what they delivered."""
