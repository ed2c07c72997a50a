"""A busy home meets a full disk, failed syncs, a frozen holder and power loss. Run `python3 -m evals.faults`."""
