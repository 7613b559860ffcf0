"""Plain immutable data that every other part exchanges."""
