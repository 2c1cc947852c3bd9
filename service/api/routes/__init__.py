"""One module per resource. Each has a `router`, served under /v1."""
