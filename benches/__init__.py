"""MELRA's cost, measured from outside and beside its baselines."""
