"""Signed scalar arithmetic, written down once and then run on many rows or sequences at a time."""
