import gc

import pytest

from tilefoundry.utils.collector import collecting_rarely


def test_the_threshold_is_put_back_after_nesting_and_errors():
    before = gc.get_threshold()
    with pytest.raises(KeyError), collecting_rarely():
        with collecting_rarely():
            pass
        assert gc.get_threshold()[0] > before[0]
        raise KeyError
    assert gc.get_threshold() == before
