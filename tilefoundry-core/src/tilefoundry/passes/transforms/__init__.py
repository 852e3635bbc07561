"""One pass to a file."""
