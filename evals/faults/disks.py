"""File systems of the eval's own, which it may fill, break and copy."""

import contextlib
import errno
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from evals.site import Site


class UnavailableError(Exception):
    """This machine cannot stage the fault. The text says why."""


def run(*argv: str | Path) -> None:
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{argv[0]} exited with {done.returncode}: {done.stderr.strip()}")


def stage(*argv: str | Path) -> None:
    """Runs a step that comes before MELRA starts, so that its failure is the machine's and never the product's."""
    try:
        run(*argv)
    except OSError as error:
        raise UnavailableError(str(error).splitlines()[0]) from error


def unmount(folder: Path) -> None:
    """Also detaches a loop device, since `mount -o loop` marks it to go with its last user."""
    for _ in range(50):
        with contextlib.suppress(OSError):
            return run("umount", folder) if folder.is_mount() else None
        time.sleep(0.1)
    run("umount", "--lazy", folder)
    raise OSError(f"{folder} was still in use")


@contextlib.contextmanager
def tmpfs(folder: Path, megabytes: int) -> Iterator[Path]:
    folder.mkdir()
    stage("mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "melra-eval", folder)
    try:
        yield folder
    finally:
        unmount(folder)


@contextlib.contextmanager
def filled(folder: Path) -> Iterator[None]:
    """Takes every free byte of a small file system."""
    ballast = folder / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    try:
        yield
    finally:
        ballast.unlink()


class Image:
    """ext4 in a sparse file. The file has only what the kernel has written out, and none of its page cache."""

    # With so long a commit interval, nothing becomes durable by luck.
    _OPTIONS = "loop,commit=600"

    def __init__(self, file: Path, folder: Path) -> None:
        self.file, self.folder = file, folder

    @contextlib.contextmanager
    def mounted(self) -> Iterator["Image"]:
        self.folder.mkdir()
        with self.file.open("wb") as file:
            file.truncate(256 << 20)
        stage("mkfs.ext4", "-q", "-b", "4096", "-J", "size=4", "-E", "lazy_itable_init=0", self.file)
        stage("mount", "-o", self._OPTIONS, self.file, self.folder)
        try:
            yield self
        finally:
            unmount(self.folder)

    def cut_power(self) -> None:
        """Carries on from a copy of the device as it is now. Nothing may be using it."""
        copy, device = self.file.with_suffix(".copy"), self.folder.stat().st_dev
        activity = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
        while True:
            before = activity.read_text().split()[4:9]
            run("cp", "--sparse=always", self.file, copy)
            # A copy that overlapped a write shows a state that no disk was ever in.
            if activity.read_text().split()[4:9] == before and before[-1] == "0":
                break
        unmount(self.folder)
        copy.replace(self.file)
        run("mount", "-o", self._OPTIONS, self.file, self.folder)


def move_onto(site: Site, folder: Path) -> None:
    """Puts a site's home and workspace in `folder`, before its first process."""
    site.home, site.workspace = folder / "home", folder / "workspace"
    site.workspace.mkdir()
    site.env |= {"MELRA_HOME": str(site.home), "MELRA_WORKSPACE": str(site.workspace)}


def sync(folder: Path) -> None:
    run("sync", "--file-system", folder)
