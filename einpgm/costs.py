"""The timing constants behind the choice of a plan and an engine. They are rough, and in seconds unless named.

No choice that is made from them depends on a clock, so the same call makes the same choice.
"""

# Searching for an order, and writing its program
PER_ELIMINATION_EFFORT = 2.5e-7
PER_OPERAND_SEARCHED = 1.5e-5
PER_GREEDY_PAIR = 5e-6
PER_ANNEALING_MOVE = 6e-8
PER_REGROUPING = 2e-4
PER_TABLE_PLANNED = 1.2e-4
LONG_SEARCH = 1.5  # the most, unless even one row is slow

# Loading compiled code, once for the process
LOADING_LLVM = 0.08
LOADING_A_KERNEL = 0.03
STARTING_A_THREAD = 6e-4  # the least work that repays one

# The dense engine
DENSE_STEP = 9e-6
DENSE_TERM = 5e-11
DENSE_TERM_OF_A_MAXIMUM = 4e-10  # which has no BLAS
DENSE_ENTRY = 1.5e-9

# The tape
TAPE_CALL = 1e-5
TAPE_TERM = 1.4e-10
TAPE_OUTPUT = 1e-9
TAPE_LONE_ROW = 10  # rows of a block that take as long as one row alone
BUILDING_TAPE_STEP = 4e-5
BUILDING_TAPE_TERM = 1e-8
BUILDING_ROWS = 400  # that take as long to run as a term takes to build
MERGING_ROWS = 6_000  # that usually repay this effort on a tape
POLISHING_ROWS = 40_000
UNROLLING_ROWS = 13_000_000

# Generated code, for each row, in float32
GENERATED_TERM = 3e-11
GENERATED_ENTRY = 1e-10
GENERATING = 0.15  # one loop

# The narrow engine
NARROW_ROW = 2e-5
NARROW_STEP = 9e-8
NARROW_TERM = 3.5e-10
BUILDING_NARROW_STEP = 1e-5

# PyTorch, off the CPU
TORCH_STEP = 3e-5

# Finding repeated rows
HASHING_ROW = 1.5e-7
HASHING_CELL = 2e-9

# XLA
XLA_COMPILING_STEP = 0.01
XLA_COMPILING_TERM = 2e-7
XLA_COMPILING_LOOP = 0.5


def term_seconds(rows: float, backward: bool) -> float:
    """Of one term of a contraction, for a call with so many rows, before it has an engine."""
    return (3 if backward else 1) * (2e-9 + TAPE_TERM * rows)
