from tests.support.writers.opencode import OpenCodeDatabase, fill


class KiloDatabase(OpenCodeDatabase):
    NAME, VERSION = "kilo", "7.7.0"


Writer = KiloDatabase
WRITES_LINES = False


def sample(home):
    """A small session with every kind of record, for the properties."""
    fill(home.kilo())
