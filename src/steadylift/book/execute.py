"""Notebook execution with papermill. Kernels are slow to start, so they are reset and reused."""

import logging
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import papermill
import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from papermill.exceptions import PapermillExecutionError

from steadylift.book.pages import KERNEL, Page
from steadylift.errors import BuildError, InputError

# A page that warns fails the build, so notices about the machine must not come from a page.
KERNEL_STARTUP_CODE = """
import gc, warnings

gc.set_threshold(100_000)  # Imports and figures make many objects, and little garbage.

# Loading these may report a new font cache, a read-only home or the user's outdated settings.
import matplotlib.font_manager, matplotlib.style

warnings.filterwarnings("ignore", "Persisting input arguments took")  # joblib, on a busy disk.
del gc, warnings, matplotlib
"""
STARTUP_TIMEOUT_SECONDS = 300  # Startup may include building the font cache.
RESET_TIMEOUT_SECONDS = 60

log = logging.getLogger(__name__)


class PersistentClient(AsyncKernelClient):
    """A kernel client that stays connected from one page to the next."""

    is_connected = False

    def start_channels(self, *channels: bool) -> None:
        if not self.is_connected:
            super().start_channels(*channels)

    async def wait_for_ready(self, timeout: float | None = None) -> None:
        if not self.is_connected:
            await super().wait_for_ready(timeout)
        self.is_connected = True


class ReusableKernel(AsyncKernelManager):
    """A kernel of the current interpreter, whatever kernel specs the user has installed."""

    environment: dict[str, str]
    shared_client: Any = None

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
        self.transport_encryption = "auto" if zmq.has("curve") else "disabled"
        await super().start_kernel(**options | {"env": self.environment})

    def client(self, **options: Any) -> AsyncKernelClient:  # type: ignore[override]
        self.client_factory = PersistentClient
        self.shared_client = self.shared_client or super().client(**options)
        return self.shared_client

    def reset_namespace(self) -> None:
        """Delete all variables, so that no page can depend on another's."""
        # Only library objects remain, which the garbage collector need not scan again.
        code = "get_ipython().reset(); __import__('gc').freeze()"
        run_sync(self.shared_client.execute_interactive)(
            code, silent=True, timeout=RESET_TIMEOUT_SECONDS
        )


class KernelPool:
    """A pool with one kernel for each calling thread."""

    def __init__(self, scratch: Path, environment: Mapping[str, str]) -> None:
        self.kernels_by_thread: dict[int, ReusableKernel] = {}
        self.scratch = scratch
        # The user's IPython profile, warning filters and progress bars must not affect a page.
        self.environment = {
            **os.environ,
            **environment,
            "IPYTHONDIR": str(scratch),
            "TQDM_DISABLE": "1",
        }
        for name in ("MPLBACKEND", "PYTHONWARNINGS", "PYTHONDEVMODE"):
            self.environment.pop(name, None)
        self.environment["PYTHONSAFEPATH"] = "1"  # A user's file must not shadow a library.
        self.environment["OMP_NUM_THREADS"] = "1"  # Kernels share the cores, and idle threads spin.
        startup_directory = scratch / "profile_default" / "startup"
        startup_directory.mkdir(parents=True, exist_ok=True)
        (startup_directory / "startup.py").write_bytes(KERNEL_STARTUP_CODE.encode())

    def get_thread_kernel(self) -> ReusableKernel:
        thread_id = threading.get_ident()
        if thread_id not in self.kernels_by_thread:
            kernel = ReusableKernel(connection_file=str(self.scratch / f"kernel-{thread_id}.json"))
            kernel.environment = self.environment
            self.kernels_by_thread[thread_id] = kernel
        return self.kernels_by_thread[thread_id]

    def close(self) -> None:
        self.stop()
        for kernel in self.kernels_by_thread.values():
            if kernel.shared_client:
                kernel.shared_client.stop_channels()

    def stop(self) -> None:
        """Kill every kernel process."""
        for kernel in list(self.kernels_by_thread.values()):
            with suppress(AttributeError):  # The kernel has not started.
                kernel.provisioner.process.kill()  # type: ignore[union-attr]
                kernel.provisioner.process.wait()  # type: ignore[union-attr]


def execute_page(page: Page, parameters: dict[str, Any], kernels: KernelPool) -> NotebookNode:
    """Execute a page, and return its notebook without timestamps, random IDs or paths."""
    kernel = kernels.get_thread_kernel()
    try:
        notebook = papermill.execute_notebook(
            page.read(),
            None,
            parameters,
            progress_bar=False,
            km=kernel,
            coalesce_streams=True,
            start_timeout=STARTUP_TIMEOUT_SECONDS,
        )
        kernel.reset_namespace()
    except PapermillExecutionError as error:
        if error.ename == "InputError":
            raise InputError(f"Stopped while running {page.name}. {error.evalue}") from error
        cause = f"{error.ename}: {error.evalue}\nThe cell was:\n{error.source}"
        raise BuildError(f"{page.name} failed with {cause}") from error
    except (DeadKernelError, RuntimeError) as error:
        raise BuildError(f"{page.name} failed, because its kernel died: {error}") from error

    notebook.metadata = {"kernelspec": KERNEL, "language_info": notebook.metadata.language_info}
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {"tags": cell.metadata.tags}
        _check_warnings(cell, page, has_user_trial=bool(parameters.get("data")))
    return notebook


def _check_warnings(cell: NotebookNode, page: Page, has_user_trial: bool) -> None:
    """Fail if the cell wrote to stderr. On a user's trial, move the text to the log instead."""
    stderr = [output for output in cell.get("outputs", []) if output.get("name") == "stderr"]
    warning = "".join(output.text for output in stderr).strip()
    if not warning:
        return
    if not has_user_trial:
        raise BuildError(f"{page.name} warned: {warning}\nThe cell was:\n{cell.source}")
    log.warning("%s warned: %s", page.name, warning)
    cell.outputs = [output for output in cell.outputs if output not in stderr]
