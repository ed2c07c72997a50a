"""Runs real agent apps, against a scripted model, through the entry that `melra setup` writes."""
