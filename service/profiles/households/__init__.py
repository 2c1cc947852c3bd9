"""What the household kinds and their routes load and share."""
