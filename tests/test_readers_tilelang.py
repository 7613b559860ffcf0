"""TileLang's printed forms, against the tables that TileLang itself gave."""

import hashlib

import pytest
from support import rows

import coopviz as cv

ROWS = rows("tilelang/layouts.jsonl")


def digest(array):
    return hashlib.sha256(array.astype("<i8").tobytes()).hexdigest()


def test_every_recorded_layout_gives_its_table():
    for row in ROWS:
        layout = cv.parse(row["text"])
        assert list(layout.shape) == row["shape"], row["id"]
        if row["kind"] == "memory":
            assert digest(layout.offsets()) == row["offsets_sha256"], row["id"]
            assert layout.offsets().max() < layout._origin.slots, row["id"]
            continue
        assert digest(layout.table()) == row["table_sha256"], row["id"]
        assert layout.slots <= layout._origin.slots, row["id"]
        declared = layout._origin.threads
        assert declared is None or set(layout.table()[:, 0]) <= set(declared), row["id"]


def test_the_visualisation_block_gives_the_table_from_thread_zero_and_says_so():
    for row in ROWS:
        if row.get("printed"):
            layout = cv.parse(row["printed"])
            assert layout.name == row["printed"].split()[0]
            assert digest(layout.table() + [row["first_thread"], 0, 0]) == row["table_sha256"], row["id"]
            assert "unknown" in layout._origin.findings[0].message
