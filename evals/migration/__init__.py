"""Processes are killed while they upgrade a home that the released version wrote. Run `python3 -m evals.migration`."""
