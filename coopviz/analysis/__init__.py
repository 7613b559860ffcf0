"""Exact answers about layouts, indices and threads."""
