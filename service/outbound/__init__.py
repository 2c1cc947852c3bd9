"""Calls to other systems: OpenADR and webhooks."""
