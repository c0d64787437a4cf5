"""A sample feed, and the real worker at work on it."""
