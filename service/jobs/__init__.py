"""Durable background work: the life cycle of a job, and the jobs themselves."""
