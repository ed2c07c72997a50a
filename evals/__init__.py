"""The proof of MELRA's promises. Each eval drives the real binary from outside, with Python's standard library."""
