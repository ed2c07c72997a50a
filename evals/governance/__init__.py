"""The governance corpus: model-written cases, each run through the real binary. `cases.py` gives their format."""
