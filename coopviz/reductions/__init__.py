"""Writes the CUDA that reduces a layout or a group."""
