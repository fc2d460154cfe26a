"""The fuzz targets keep up with the code that they test. This needs no atheris."""

import pytest
from targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_its_seeds_whole_and_cut_short(name):
    target, seeds = TARGETS[name]
    assert seeds()
    for seed in seeds():
        for end in range(len(seed), 0, -7):
            target(seed[:end])
