"""A typed client for MELRA. The server decides and runs everything; this only carries the calls."""

from importlib.metadata import version

from .client import MelraClient
from .types import (
    Advanced,
    Approval,
    Certificate,
    Challenge,
    Evidence,
    Identity,
    NodeInput,
    Receipt,
    Receipts,
    Report,
    Run,
    Task,
)

__version__ = version("melra")

__all__ = [
    "Advanced",
    "Approval",
    "Certificate",
    "Challenge",
    "Evidence",
    "Identity",
    "MelraClient",
    "NodeInput",
    "Receipt",
    "Receipts",
    "Report",
    "Run",
    "Task",
    "__version__",
]
