"""Tables of cases in CSV, Parquet and Arrow files."""

from einpgm.case_files.headers import NETICA_ID, NETICA_WEIGHTS
from einpgm.case_files.reading import ARROW, PARQUET, Rows, open_rows, read_table, whole_table
from einpgm.case_files.records import compression, extension

__all__ = [
    "ARROW",
    "NETICA_ID",
    "NETICA_WEIGHTS",
    "PARQUET",
    "Rows",
    "compression",
    "extension",
    "open_rows",
    "read_table",
    "whole_table",
]
