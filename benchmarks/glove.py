"""Reads a generated zip of GloVe 840B's size, beside just unzipping it.

python -m benchmarks.glove SCRATCH.zip     (about 3 GB of disk)
"""

import sys
import time
import zipfile
from pathlib import Path

import numpy as np

from qa.backends.process import get_peak_memory_mb
from qa.data.vectors import lookup_vectors

ROWS, SIZE, LOOKUP_COUNT = 2_196_017, 300, 110_000

path = Path(sys.argv[1])
if not path.exists():
    rows = [" ".join(f"{x:.5f}" for x in row) for row in np.random.default_rng(0).normal(0, 0.4, (997, SIZE))]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:  # noqa: SIM117
        with archive.open("glove.840B.300d.txt", "w", force_zip64=True) as file:
            for start in range(0, ROWS, 1000):
                file.write(
                    "".join(f"word{n} {rows[n % 997]}\n" for n in range(start, min(start + 1000, ROWS))).encode()
                )

start = time.perf_counter()
with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as file:
    while file.read(2**20):
        pass
middle = time.perf_counter()
table = lookup_vectors([f"word{n * (ROWS // LOOKUP_COUNT)}" for n in range(LOOKUP_COUNT)], path)
assert table.any(1).all()
print(f"unzipping {middle - start:.0f} s, reading {time.perf_counter() - middle:.0f} s, peak {get_peak_memory_mb()} MB")
