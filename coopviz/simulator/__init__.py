"""Runs CUDA source on the CPU, remembering where each value came from."""
