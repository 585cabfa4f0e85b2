"""Sizes past which fitmill refuses at once, rather than run out of memory later."""

UNPACKED_BYTES = 16 * 2**30
PACKING_RATIO = 200  # Real tables shrink 3 to 30 times.
ANY_RATIO_BYTES = 64 * 2**20  # Up to here a file may have shrunk by any ratio.
WORKBOOK_BYTES = 2**30
COLUMNS = 20_000
CELL_BYTES = 100_000
LINE_BYTES = 4 * 2**20
CATEGORIES = 1_000
CLASSES = 100
GRID_CANDIDATES = 500
FACTORS = 512
ITERATIONS = 10_000_000
ROUNDS = 100_000
ANSWER_ROWS = 1_000_000
