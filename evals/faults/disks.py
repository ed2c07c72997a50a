"""File systems of the eval's own, which it may fill, break and copy."""

import contextlib
import errno
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from evals.installation import Installation


class UnavailableError(Exception):
    """This machine cannot set the fault up. The exception's text gives the reason."""


def run(*argv: str | Path) -> None:
    completed = subprocess.run(argv, capture_output=True, text=True)
    if completed.returncode:
        raise OSError(f"{argv[0]} exited with {completed.returncode}: {completed.stderr.strip()}")


def run_setup_command(*argv: str | Path) -> None:
    """Runs a command that comes before MELRA starts, so that its failure is the machine's and never the product's."""
    try:
        run(*argv)
    except OSError as error:
        raise UnavailableError(str(error).splitlines()[0]) from error


def unmount(folder: Path) -> None:
    """Unmounts a folder, retrying while it is busy. This also detaches a loop device that `mount -o loop` made."""
    for _ in range(50):
        with contextlib.suppress(OSError):
            if folder.is_mount():
                run("umount", folder)
            return
        time.sleep(0.1)
    run("umount", "--lazy", folder)
    raise OSError(f"{folder} was still in use")


@contextlib.contextmanager
def tmpfs(folder: Path, megabytes: int) -> Iterator[Path]:
    """Mounts a memory file system of this size on a new folder, during the block."""
    folder.mkdir()
    run_setup_command("mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "melra-eval", folder)
    try:
        yield folder
    finally:
        unmount(folder)


@contextlib.contextmanager
def no_free_space(folder: Path) -> Iterator[None]:
    """Takes every free byte of a small file system, during the block."""
    filler = folder / "ballast"
    with filler.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    try:
        yield
    finally:
        # A command's sandbox can refer to the file for a moment longer, and would keep its space from being freed.
        os.truncate(filler, 0)
        filler.unlink()


class DiskImage:
    """An ext4 file system in a sparse file.

    The file has only what the kernel has written out, and none of its page cache.
    """

    # With so long a commit interval, nothing becomes durable by luck.
    _OPTIONS = "loop,commit=600"

    def __init__(self, file: Path, folder: Path) -> None:
        self.file = file
        self.folder = folder

    @contextlib.contextmanager
    def mounted(self) -> Iterator["DiskImage"]:
        """Creates the file system, and keeps it mounted during the block."""
        self.folder.mkdir()
        with self.file.open("wb") as file:
            file.truncate(384 << 20)
        run_setup_command("mkfs.ext4", "-q", "-b", "4096", "-J", "size=4", "-E", "lazy_itable_init=0", self.file)
        run_setup_command("mount", "-o", self._OPTIONS, self.file, self.folder)
        try:
            yield self
        finally:
            unmount(self.folder)

    def cut_power(self) -> None:
        """Simulates a power cut by remounting from a copy of the device as it is now. Nothing may be using it."""
        copy = self.file.with_suffix(".copy")
        device = self.folder.stat().st_dev
        activity = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
        while True:
            # These fields count the device's writes. The last is the number of requests in flight.
            before = activity.read_text().split()[4:9]
            run("cp", "--sparse=always", self.file, copy)
            # A copy that overlapped a write shows a state that no disk was ever in.
            if activity.read_text().split()[4:9] == before and before[-1] == "0":
                break
        unmount(self.folder)
        copy.replace(self.file)
        run("mount", "-o", self._OPTIONS, self.file, self.folder)


def move_onto(installation: Installation, folder: Path) -> None:
    """Puts an installation's home and workspace in `folder`. Call this before its first process starts."""
    installation.home = folder / "home"
    installation.workspace = folder / "workspace"
    installation.workspace.mkdir()
    installation.env |= {"MELRA_HOME": str(installation.home), "MELRA_WORKSPACE": str(installation.workspace)}


def sync(folder: Path) -> None:
    run("sync", "--file-system", folder)
