"""The families for contractions."""
