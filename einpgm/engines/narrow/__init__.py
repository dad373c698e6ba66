"""The narrow engine: one row at a time, over only the states that the row leaves possible."""

SECONDS_PER_ROW = 2.5e-5
SECONDS_PER_STEP = 9e-8
SECONDS_PER_TERM = 3.5e-10
