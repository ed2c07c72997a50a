"""Random work is undone in part, and the result is compared with a model. Run `python3 -m evals.undo`."""
