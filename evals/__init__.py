"""Checks of MELRA's guarantees. Each eval drives the real binary from outside, using only Python's standard library."""
