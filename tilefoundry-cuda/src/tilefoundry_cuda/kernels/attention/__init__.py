"""The families for attention."""
