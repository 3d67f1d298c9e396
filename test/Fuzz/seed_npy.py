"""seed_npy.py FOLDER: arrays of each type, order and version."""

import itertools
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = ["<f2", ">f4", "<f8", np.longdouble, ml_dtypes.bfloat16, "i1", "u1", ">i8", "?", "c8", "O"]
SHAPES = [(), (0, 4), (5,), (2, 3)]

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, (type, shape) in enumerate(itertools.product(TYPES, SHAPES)):
        array = np.resize([1.00390625, 3, 0, 100, 0.3], shape).astype(type, "CF"[number // 4 % 2])
        with open(folder / f"seed-{number}", "wb") as file:
            np.lib.format.write_array(file, array, (number % 3 + 1, 0))
