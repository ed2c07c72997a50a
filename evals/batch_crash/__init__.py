"""The crash eval for batch work."""
