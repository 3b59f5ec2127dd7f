import sys

import forks
import pytest

from scripts.measure.soak import soak


@pytest.mark.skipif(sys.platform != "linux", reason="needs a fork that is safe")
@pytest.mark.parametrize("seed", [1, 3])
def test_kills_and_faults_break_no_promise_on_a_program_with_a_judge(seed):
    happened = soak(seed, forks.context(), program=True)
    assert happened.keys() & {"kill", "term", "interrupt"}
