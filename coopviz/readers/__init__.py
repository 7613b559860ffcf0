"""Turns what a compiler printed into layouts."""
