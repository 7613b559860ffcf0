"""The digest under which tables are recorded in tests/data."""

import hashlib


def digest(array):
    return hashlib.sha256(array.astype("<i8").tobytes()).hexdigest()
