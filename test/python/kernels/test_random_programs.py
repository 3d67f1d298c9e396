"""A quick slice of random_programs.py."""

import integer_programs
import margins
import numpy as np
import pytest
import random_calls
import random_programs


@pytest.mark.parametrize("seed", range(40))
def test_matches_numpy(seed):
    random_programs.check(seed)


# In seed 21, more loads are in flight than gfx1100 can count.
@pytest.mark.parametrize("seed", [*range(18), 21])
def test_calls_match_their_references(seed):
    random_calls.check(seed)


@pytest.mark.parametrize("seed", range(60))
def test_integers_match_python(seed):
    integer_programs.Generator(seed).check()


@pytest.mark.parametrize(("buffer", "index"), [("x", 0), ("x", 4), ("y", -1), ("y", 4)])
def test_the_margins_show_a_stray_write(buffer, index):
    def stray(x, out):
        array = x if buffer == "x" else out[0]
        array.base[margins.MARGIN + index] = 1

    zeros = np.zeros(4, np.uint8)
    with pytest.raises(AssertionError, match="margin"):
        margins.call(stray, [zeros], [zeros])
