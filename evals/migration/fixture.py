"""Makes the archive of format-1 homes that the tests and the quick eval use: `python3 -m evals.migration.fixture`.

The key in those homes protects nothing else. This needs PostgreSQL, into which the released version copies each home
so that `records.txt` can list the records without the help of the code that is tested.
"""

import subprocess
import tarfile
import tempfile
from pathlib import Path

from evals.installation import REPOSITORY
from evals.migration.history import HOME_NAMES, write_homes
from evals.migration.released import find_or_build_released_binary
from evals.migration.saved_home import FixedInstallation
from evals.postgres import Cluster

ARCHIVE = REPOSITORY / "runtime/store/tests/fixtures/format-1.tar.xz"
READS = 10
LIST_RECORDS = """
    select version, length(value), left(encode(sha256(value), 'hex'), 16), convert_from(key, 'UTF8')
    from melra.records order by key
"""


def list_records(released: Path, saved_home: Path, cluster: Cluster) -> str:
    """Returns a line for each record: its version, its length, the start of its SHA-256, and its key."""
    url = cluster.new_database()
    with FixedInstallation(released) as installation:
        installation.restore(saved_home)
        installation.command("store", "copy", "--to", url).check_returncode()
    psql = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", "--field-separator= ", "--command", LIST_RECORDS, url]
    return subprocess.run(psql, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    released = find_or_build_released_binary()
    with tempfile.TemporaryDirectory() as scratch, Cluster() as cluster:
        folder = Path(scratch)
        write_homes(released, folder, READS)
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
            for name in HOME_NAMES:
                (folder / name / "records.txt").write_text(list_records(released, folder / name, cluster))
                archive.add(folder / name, name)


if __name__ == "__main__":
    main()
