import sys

import pytest

from tests.support.home import SHARED, needs


@pytest.fixture(autouse=True)
def shared():
    needs(sys.platform == "linux" and SHARED.is_dir(), "Linux, and the recordings in ../shared")
