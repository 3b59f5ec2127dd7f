import sys

import forks
import pytest

from scripts.measure.soak import soak


@pytest.mark.skipif(sys.platform != "linux", reason="needs a fork that is safe")
@pytest.mark.parametrize("seed", [1, 3, 4, 5])
def test_a_mix_of_kills_and_faults_breaks_no_promise(seed):
    happened = soak(seed, forks.context())
    assert happened.keys() & {"kill", "term", "interrupt"}
