"""Leaf machinery that knows no other layer."""
