"""Measures `"mutations": "auto"` from both sides: needless prompts, and harm that gets through without one."""
