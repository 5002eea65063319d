"""Crash-safe output directories, in which a command replaces only the files that it wrote."""

import ctypes
import logging
import os
import shutil
import signal
import socket
import sys
import threading
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

lazy import psutil

from steadylift.cache import hash_file
from steadylift.errors import InputError

MAX_SWAP_ENTRY_COUNT = 100
MAX_STAGING_AGE_SECONDS = 7 * 24 * 3600

# From the C headers. macOS's RENAME_SWAP has the same value as Linux's RENAME_EXCHANGE.
AT_FDCWD = -100
RENAME_EXCHANGE = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputDirectory:
    """A directory, and the manifest of the previous run that wrote to it."""

    path: Path
    written: Mapping[str, str]  # The hash of each file that the run wrote, by relative path.

    def is_edited(self, name: str) -> bool:
        """Test whether the file exists and differs from the manifest."""
        path = self.path / name
        return path.is_file() and hash_file(path) != self.written.get(name)

    def is_intact(self) -> bool:
        """Test whether every file in the manifest exists and is unedited."""
        return all(
            (self.path / name).is_file() and not self.is_edited(name) for name in self.written
        )

    def check(self, names: Iterable[str], input_paths: Collection[Path] = ()) -> None:
        """Raise InputError if writing `names` would fail, or replace a file not in the manifest."""
        for name in names:
            path = self.path / name
            check_output_path(path, input_paths)
            if path.exists() and name not in self.written:
                raise InputError(
                    f"{path} is in the way: it was not written by a previous run. Move it, or "
                    "choose another output path."
                )

    def replace_files(self, staging_directory: Path, file_hashes: Mapping[str, str]) -> None:
        """Replace the previous run's files, one by one, with those in `staging_directory`.

        The last file of `file_hashes` is removed first and moved in last, so it marks a complete
        output. A file that the user edited is renamed and kept.
        """
        for name in file_hashes:
            copy_permissions(self.path / name, staging_directory / name)
        for name in dict.fromkeys([*reversed(list(file_hashes)), *self.written]):
            path = self.path / name
            if self.is_edited(name) and hash_file(path) != file_hashes.get(name):
                backup_path = path.rename(find_unused_path(path, "edited"))
                log.warning("%s had been edited, and is kept as %s", path, backup_path.name)
            elif path.is_file():
                path.unlink()
                _remove_if_empty(path.parent)
        for name in file_hashes:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(staging_directory / name, self.path / name)

    def can_swap(self) -> bool:
        """Test whether the directory can be replaced whole.

        It must be small, not contain the working directory, not be a mount point, and have a
        writable parent.
        """
        is_large = any(islice(self.path.rglob("*"), MAX_SWAP_ENTRY_COUNT, None))
        is_in_use = Path.cwd().resolve().is_relative_to(self.path) or os.path.ismount(self.path)
        return not (is_large or is_in_use) and os.access(self.path.parent, os.W_OK)

    def swap(self, staging_directory: Path, keep_backup: bool) -> Path | None:
        """Replace the directory with `staging_directory`, atomically where the platform can.

        Files that are not in the manifest are carried over. With `keep_backup`, the previous
        run's files stay in a sibling directory, which is returned.
        """
        unmanaged_paths = [path for path in self.path.iterdir() if path.name not in self.written]
        for path in unmanaged_paths:
            _link_tree(path, staging_directory / path.name)

        # The backup path holds the new files before the exchange, and the old files after it.
        backup_directory = staging_directory.rename(find_unused_path(self.path, "earlier"))
        if not _exchange_paths(backup_directory, self.path):
            backup_directory.rename(staging_directory)
            self.path.rename(backup_directory)
            staging_directory.rename(self.path)

        obsolete_names = [path.name for path in unmanaged_paths]
        if not keep_backup:
            obsolete_names.extend(self.written)
        for name in obsolete_names:
            _remove_tree(backup_directory / name)
        _remove_if_empty(backup_directory)
        return backup_directory if keep_backup else None


def hash_directory(directory: Path) -> dict[str, str]:
    """Return the hash of each file, by its path relative to `directory`."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): hash_file(path) for path in paths}


def check_output_path(path: Path, input_paths: Iterable[Path]) -> None:
    """Raise InputError if `path` cannot be written as a file, or is one of `input_paths`."""
    if (path.exists() and not path.is_file()) or any(parent.is_file() for parent in path.parents):
        raise InputError(
            f"Cannot write {path}: a directory or file of the same name is in the way. Choose "
            "another output path."
        )
    if not path.is_file():
        return
    if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise InputError(f"Writing {path} would replace an input. Choose another output path.")
    try:
        path.open("r+b").close()  # On Windows, a spreadsheet program locks an open file.
    except PermissionError:
        raise InputError(
            f"{path} is open in another program, or read-only. Close it, or choose another "
            "output path."
        ) from None


@contextmanager
def create_staging_directory(parent: Path, name: str) -> Iterator[Path]:
    """Create a hidden temporary directory in `parent`, and remove those of killed processes."""
    parent.mkdir(parents=True, exist_ok=True)
    host_hash = f"{zlib.crc32(socket.gethostname().encode()):08x}"
    for directory in parent.glob(".writing-*-steadylift-*"):
        with suppress(OSError):  # Its owner may remove it concurrently.
            if _is_abandoned(directory, host_hash):
                shutil.rmtree(directory)
    # On Windows, files from a `tempfile` directory stay unreadable to other users after a move.
    staging_directory = parent / f".writing-{name[:80]}-steadylift-{os.getpid()}@{host_hash}"
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _is_abandoned(staging_directory: Path, host_hash: str) -> bool:
    """Test by process ID for a directory that this host created, and otherwise by age."""
    owner = staging_directory.name.rpartition("-")[2]
    process_id, _, owner_host_hash = owner.partition("@")
    if owner_host_hash == host_hash and process_id.isdigit():
        return not psutil.pid_exists(int(process_id))
    return time.time() - staging_directory.stat().st_mtime > MAX_STAGING_AGE_SECONDS


def copy_permissions(source: Path, destination: Path) -> None:
    """Copy the owner, group, mode and ACL of `source`, if it exists, but not its timestamps."""
    if not source.exists():
        return
    source_stat = source.stat()
    destination_stat = destination.stat()
    if sys.platform != "win32":
        # Only a member of the group may set the group, and only root may set the owner.
        with suppress(PermissionError):
            os.chown(destination, -1, source_stat.st_gid)
            os.chown(destination, source_stat.st_uid, -1)
    shutil.copystat(source, destination)
    os.utime(destination, ns=(destination_stat.st_atime_ns, destination_stat.st_mtime_ns))
    if destination.stat().st_gid != source_stat.st_gid:
        # Clear the group bits, or a different group would gain access.
        destination.chmod(source_stat.st_mode & 0o7707)


def find_unused_path(path: Path, tag: str) -> Path:
    """Return a sibling such as `plan.TAG-1` or `targets.TAG-1.csv`, with the first free number."""
    stem = path.name if path.is_dir() else path.stem
    suffix = path.name.removeprefix(stem)
    candidates = (path.with_name(f"{stem}.{tag}-{number}{suffix}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def ignore_signals() -> Iterator[None]:
    """Ignore SIGINT and SIGTERM in a critical section, so that no output is partly replaced."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = [signal.SIGINT, signal.SIGTERM] if is_main_thread else []
    previous_handlers = {number: signal.signal(number, signal.SIG_IGN) for number in signal_numbers}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _link_tree(source: Path, destination: Path) -> None:
    """Replicate a file or a directory tree with hard links. Symbolic links are not followed."""
    if not source.is_dir(follow_symlinks=False):
        _link_or_copy(source, destination)
        return
    shutil.copytree(source, destination, symlinks=True, copy_function=_link_or_copy)
    for directory, _, _ in source.walk():
        copy_permissions(directory, destination / directory.relative_to(source))


def _link_or_copy(source: str | Path, destination: str | Path) -> None:
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError, NotImplementedError:
        shutil.copy2(source, destination, follow_symlinks=False)


def _remove_tree(path: Path) -> None:
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _exchange_paths(first: Path, second: Path) -> bool:
    """Swap two paths atomically, and return whether that succeeded. `os` has no such call."""
    first_bytes = os.fsencode(first)
    second_bytes = os.fsencode(second)
    with suppress(AttributeError):  # An old C library lacks the function.
        if sys.platform == "linux":
            renameat2 = ctypes.CDLL(None).renameat2
            return renameat2(AT_FDCWD, first_bytes, AT_FDCWD, second_bytes, RENAME_EXCHANGE) == 0
        if sys.platform == "darwin":
            return ctypes.CDLL(None).renamex_np(first_bytes, second_bytes, RENAME_EXCHANGE) == 0
    return False
