"""A busy home meets a full disk, failed syncs, a stopped holder and power loss. Run `python3 -m evals.faults`."""
