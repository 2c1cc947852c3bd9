"""The clustering methods that all model kinds share."""
