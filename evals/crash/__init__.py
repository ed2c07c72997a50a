"""Real processes share a home and are killed at random. Run `python3 -m evals.crash`."""
