"""The book's build: compute results, execute pages, render HTML, then replace the last build."""

import json
import logging
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import nbformat
import yaml
from filelock import FileLock, Timeout
from nbformat import NotebookNode

from steadylift.book.pages import Page, list_notebook_pages, list_source_files, make_handout
from steadylift.book.pdf import PDF_NAME, check_pdf_libraries, write_pdf
from steadylift.book.render import (
    add_pdf_link,
    extract_publication_files,
    extract_tables,
    format_notebook,
    make_placeholder,
    start_renderer,
)
from steadylift.cache import (
    compute_cache_key,
    get_cache_directory,
    get_library_versions,
    is_cached,
    load_or_compute,
)
from steadylift.errors import BuildError, InputError, Parameter
from steadylift.io.hillstrom import URL_VARIABLE, find_hillstrom
from steadylift.io.output import (
    OutputDirectory,
    create_staging_directory,
    hash_directory,
    ignore_signals,
)
from steadylift.settings import (
    BUILD_VARIABLE,
    PDF_VARIABLE,
    PRICE_PARAMETERS,
    USER_INPUT_PARAMETERS,
    Settings,
)
lazy from steadylift.book import compute, user_inputs
lazy from steadylift.book.execute import KernelPool, execute_page

MANIFEST_FORMAT = 1
STATE_DIRECTORY = ".steadylift"  # In the output directory: the lock, manifest and scratch files.
BOOK_ENTRY = ""  # The manifest stores the whole book's cache key under this page name.

log = logging.getLogger(__name__)


class BuildInterrupted(KeyboardInterrupt):
    """The user interrupted the build. The message names the step that was running."""


def build_book(settings: Settings, out: Path, only: Sequence[Page] = (), pdf: bool = False) -> Path:
    """Build the book in the directory `out`, and return the path of the page to open.

    With `only`, those pages are built. Any other page is kept if the last build in `out` made it
    from the same inputs, and otherwise becomes a placeholder. With `pdf`, it also writes the PDF,
    and the figures and tables for a paper.
    """
    if pdf:
        check_pdf_libraries()
    available_pages = _list_available_pages(settings, only)
    requested_pages = only or available_pages
    output_directory = out.resolve()
    with _prepare_user_inputs(settings), lock_output_directory(output_directory) as scratch:
        output, previous_keys = read_manifest(output_directory)
        notebook_paths = [f"notebooks/{page.name}.ipynb" for page in requested_pages]
        output.check([*notebook_paths, "html/index.html", "parameters.yaml"])
        if pdf:
            output.check([PDF_NAME])
        needs_hillstrom = not settings.data and any(
            "mc_runs" in page.list_parameters() for page in requested_pages
        )
        hillstrom_path = find_hillstrom(download=needs_hillstrom)

        pages = []
        keys = {}
        for page in available_pages:
            key = compute_page_key(page, settings, hillstrom_path, pdf)
            if page in requested_pages or previous_keys.get(page.name) == key:
                pages.append(page)
                keys[page.name] = key
        keys[BOOK_ENTRY] = compute_cache_key(keys, settings.as_dict(), list_source_files())

        if keys == previous_keys and output.is_intact():
            log.info("Nothing has changed since the last build")
        else:
            book_directory = _execute_and_render(
                pages, keys, settings, hillstrom_path, scratch, pdf
            )
            with ignore_signals():
                publish_book(output, book_directory, keys)
    first_page = only[0].name if only else "index"
    return output_directory / "html" / f"{first_page}.html"


def _list_available_pages(settings: Settings, only: Sequence[Page]) -> list[Page]:
    """Return the pages that can run under `settings`, which must include all of `only`."""
    pages = [page for page in list_notebook_pages() if not (settings.data and page.needs_telco)]
    for page in only:
        if page not in pages:
            raise InputError(f"{page.name} needs Telco or true effects, so it cannot run on data.")
    return pages


@contextmanager
def _prepare_user_inputs(settings: Settings) -> Iterator[None]:
    """Validate the user's trial and learners before any slow step, and set the build's ID."""
    if any(getattr(settings, name) for name in USER_INPUT_PARAMETERS):
        user_inputs.read_trial(settings)
    if settings.learners:
        user_inputs.load_learners(settings.learners)
        os.environ[BUILD_VARIABLE] = uuid.uuid4().hex
    try:
        yield
    finally:
        os.environ.pop(BUILD_VARIABLE, None)


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[Path]:
    """Lock a directory against other builds, and yield an empty scratch directory inside it."""
    state_directory = output_directory / STATE_DIRECTORY
    lock = FileLock(state_directory / "lock")
    try:
        state_directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another build in %s", output_directory)
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write the book in {output_directory}: {error.strerror}."
        ) from error
    try:
        with create_staging_directory(state_directory, "book") as scratch:
            yield scratch
    finally:
        lock.release()


def read_manifest(output_directory: Path) -> tuple[OutputDirectory, dict[str, str]]:
    """Return the files that the last build wrote, and the cache key of each of its pages."""
    path = output_directory / STATE_DIRECTORY / "manifest.json"
    try:
        manifest = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(t"{path} is damaged. Choose another {Parameter('out'):name}.") from error
    return OutputDirectory(output_directory, manifest.get("files", {})), manifest.get("pages", {})


def publish_book(output: OutputDirectory, book_directory: Path, page_keys: dict[str, str]) -> None:
    """Move a finished book into the output directory, and remove the last build's other files."""

    def write_manifest(file_hashes: Mapping[str, str], keys: Mapping[str, str]) -> None:
        manifest = {"format_version": MANIFEST_FORMAT, "pages": keys, "files": file_hashes}
        temporary_path = book_directory.with_name("manifest.json")
        temporary_path.write_text(json.dumps(manifest, indent=1))
        temporary_path.replace(output.path / STATE_DIRECTORY / "manifest.json")

    file_hashes = hash_directory(book_directory)
    output.check(file_hashes)
    # List both builds' files first, so that the next build can clean up if this one is killed.
    write_manifest({**file_hashes, **output.written}, {})
    output.replace_files(book_directory, file_hashes)
    write_manifest(file_hashes, page_keys)


def compute_page_key(
    page: Page, settings: Settings, hillstrom_path: Path | None, pdf: bool = False
) -> str:
    """Return a hash of everything that a page's results depend on."""
    parameters = _get_page_parameters(page, settings)
    trial_path = Path(settings.data).expanduser() if parameters.get("data") else None
    build_id = os.environ.get(BUILD_VARIABLE) if parameters.get("learners") else None
    return compute_cache_key(page.path, parameters, hillstrom_path, trial_path, build_id, pdf)


def _get_page_parameters(page: Page, settings: Settings) -> dict[str, Any]:
    values = settings.as_dict()
    return {name: values[name] for name in page.list_parameters()}


def _execute_and_render(
    pages: list[Page],
    keys: dict[str, str],
    settings: Settings,
    hillstrom_path: Path | None,
    scratch: Path,
    pdf: bool,
) -> Path:
    """Build the book under `scratch`, and return the directory to publish."""
    # Every kernel uses the same cache and the same copy of Hillstrom's trial, or none.
    environment = {
        "STEADYLIFT_CACHE": str(get_cache_directory()),
        "STEADYLIFT_DATA": str(hillstrom_path.parent) if hillstrom_path else "",
        URL_VARIABLE: "off",
        PDF_VARIABLE: "1" if pdf else "",
    }
    staging_directory = scratch / "stage"
    book_directory = scratch / "finished"
    with start_renderer(staging_directory) as render:
        ready_pages = _iterate_ready_pages(pages, settings, hillstrom_path)
        notebooks = _execute_pages(ready_pages, settings, keys, KernelPool(scratch, environment))
        for page in pages:
            if compute_page_key(page, settings, hillstrom_path, pdf) != keys[page.name]:
                raise BuildError("A file was changed during the build. Run it again.")
        with _report_step("rendering the pages"):
            if pdf:
                _write_publication_files(notebooks, book_directory)
            _write_results(notebooks, settings, book_directory)
            _stage_notebooks(notebooks, settings, staging_directory, pdf)
            render(keys).rename(book_directory / "html")
    if pdf:
        with _report_step("typesetting the PDF"):
            write_pdf(book_directory, [page.name for page in pages], settings)
            shutil.copyfile(book_directory / PDF_NAME, book_directory / "html" / PDF_NAME)
    return book_directory


@contextmanager
def _report_step(description: str) -> Iterator[None]:
    """Log a step of the build, and add its `description` to any error that it raises."""
    log.info("%s%s", description[0].upper(), description[1:])
    try:
        yield
    except KeyboardInterrupt:
        raise BuildInterrupted(f"Interrupted while {description}.") from None
    except InputError as error:
        raise InputError(t"Stopped while {description}. {error}") from error
    except BuildError:
        raise
    except Exception as error:
        raise BuildError(f"Failed while {description}. {type(error).__name__}: {error}") from error


def _iterate_ready_pages(
    pages: list[Page], settings: Settings, hillstrom_path: Path | None
) -> Iterator[Page]:
    """Yield each page as soon as the cache holds the results that it declares.

    A change of prices refits nothing, so then all pages are ready at once, the longest first.
    """
    default_prices = {name: getattr(Settings(), name) for name in PRICE_PARAMETERS}
    price_independent_settings = replace(settings, **default_prices)
    fitted_marker_key = compute_cache_key(
        [compute_page_key(page, price_independent_settings, hillstrom_path) for page in pages]
    )
    if is_cached(fitted_marker_key):
        yield from sorted(pages, key=lambda page: -page.path.stat().st_size)
        return

    skipped_results: set[str] = set()  # Already computed, or not needed.
    if settings.data:
        skipped_results = {
            *page.list_results() for page in list_notebook_pages() if page.needs_telco
        }
    # Pages without results need not wait, and the front page summarises the others.
    front_page_last = [*pages[1:], *pages[:1]]
    for page in sorted(front_page_last, key=lambda page: bool(page.list_results())):
        pending_results = set(page.list_results()) - skipped_results
        if pending_results and not is_cached(compute_page_key(page, settings, hillstrom_path)):
            with _report_step(f"computing results for {page.name}"):
                for name in sorted(pending_results):
                    getattr(compute, name)(settings)
            skipped_results |= pending_results
        yield page
    load_or_compute(fitted_marker_key, bool)


def _execute_pages(
    pages: Iterator[Page], settings: Settings, keys: dict[str, str], kernels: KernelPool
) -> dict[str, NotebookNode]:
    """Execute the uncached pages in parallel, and stop every kernel at the first failure."""
    running_pages: list[str] = []

    def execute(page: Page) -> NotebookNode:
        running_pages.append(page.name)
        log.info("Running %s", page.name)
        notebook = execute_page(page, _get_page_parameters(page, settings), kernels)
        running_pages.remove(page.name)
        return notebook

    pool = ThreadPoolExecutor(settings.workers or joblib.cpu_count())
    futures: dict[str, Future[NotebookNode]] = {}
    try:
        for page in pages:
            task = partial(execute, page)
            futures[page.name] = pool.submit(load_or_compute, keys[page.name], task)
            for future in filter(Future.done, futures.values()):
                future.result()  # Raise a failure before computing the next page's results.
        for future in as_completed(futures.values()):
            future.result()
    except BuildInterrupted:
        raise
    except KeyboardInterrupt:
        names = " and ".join(running_pages)
        raise BuildInterrupted(f"Interrupted while running {names}.") from None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        _shut_down_kernels(kernels, list(futures.values()))
    return {name: future.result() for name, future in futures.items()}


def _shut_down_kernels(kernels: KernelPool, futures: Sequence[Future[NotebookNode]]) -> None:
    while running_futures := [future for future in futures if future.running()]:
        kernels.stop()  # Repeated, because a kernel may be starting.
        wait(running_futures, timeout=0.1)
    kernels.close()


def _write_publication_files(notebooks: Mapping[str, NotebookNode], book_directory: Path) -> None:
    for notebook in notebooks.values():
        for name, content in extract_publication_files(notebook).items():
            (book_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (book_directory / name).write_bytes(content)


def _write_results(
    notebooks: Mapping[str, NotebookNode], settings: Settings, book_directory: Path
) -> None:
    """Write every output except the HTML: notebooks, tables, parameters and library versions."""
    (book_directory / "notebooks").mkdir(parents=True)
    (book_directory / "tables").mkdir(exist_ok=True)
    for page in list_notebook_pages():
        if page.name not in notebooks:
            continue
        notebook = notebooks[page.name]
        nbformat.write(notebook, book_directory / "notebooks" / f"{page.name}.ipynb")
        for name, text in extract_tables(notebook).items():
            (book_directory / "tables" / f"{name}.csv").write_bytes(text.encode())
    parameters = yaml.safe_dump(settings.as_dict(), sort_keys=False, default_flow_style=None)
    (book_directory / "parameters.yaml").write_bytes(parameters.encode())
    versions = json.dumps(get_library_versions(), indent=1)
    (book_directory / "versions.json").write_bytes(versions.encode())


def _stage_notebooks(
    notebooks: Mapping[str, NotebookNode], settings: Settings, staging_directory: Path, pdf: bool
) -> None:
    """Write each page for Jupyter Book to render, or a placeholder if it was not executed."""
    for page in list_notebook_pages():
        file_name = f"{page.name}.ipynb"
        if page.name in notebooks:
            handout = make_handout(page, settings.as_dict(), solutions=False)
            notebook = format_notebook(notebooks[page.name], staging_directory, file_name, handout)
        else:
            notebook = make_placeholder(page, has_user_trial=bool(settings.data))
        if pdf and page.name == "index":
            add_pdf_link(notebook)
        nbformat.write(notebook, staging_directory / file_name)
