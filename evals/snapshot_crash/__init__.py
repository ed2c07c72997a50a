"""The crash eval for snapshots and undo."""
