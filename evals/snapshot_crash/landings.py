"""Where a kill can land."""

from enum import StrEnum


class Landing(StrEnum):
    """Each value is the label of a row in the report."""

    FIRST_SNAPSHOT = "  during the first snapshot"
    COMMAND = "  during the command"
    SNAPSHOT_AFTER = "  during the snapshot after the command"
    BEFORE_RESTORE = "  in an undo, before it had changed anything"
    RESTORE = "  during a restore"
    RESTORE_OF_UNDO = "  during the undo of an undo"
    RESUMED_RESTORE = "  of those two, in a restore that had been killed before"
    AFTER_RESTORE = "  in an undo, after its last change"
    TOO_LATE = "  after the work that was aimed at"


# A run in which no kill landed in one of these has shown too little.
REQUIRED_LANDINGS = [
    Landing.FIRST_SNAPSHOT,
    Landing.COMMAND,
    Landing.SNAPSHOT_AFTER,
    Landing.RESTORE,
    Landing.RESTORE_OF_UNDO,
    Landing.RESUMED_RESTORE,
]
