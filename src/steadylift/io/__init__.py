"""Table readers, value parsing, data sets and atomic output directories."""

lazy from steadylift.io.hillstrom import DOWNLOAD_INSTRUCTIONS
