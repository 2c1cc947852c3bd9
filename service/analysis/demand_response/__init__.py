"""Whom to call on in an event, and what the event delivered."""
