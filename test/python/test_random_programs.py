"""A quick slice of random_programs.py."""

import pytest
import random_programs


@pytest.mark.parametrize("seed", range(40))
def test_matches_numpy(seed):
    random_programs.check(seed)
