"""The web console: static pages that show what the API answers."""
