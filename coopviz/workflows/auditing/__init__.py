"""The audit of a live TileLang kernel. Only `audit` and `guards` import without TileLang."""
