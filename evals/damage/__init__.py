"""A store is damaged in every part, and must never answer wrongly. Run `python3 -m evals.damage`."""
