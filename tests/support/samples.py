"""Each harness's sample session. A module in `writers/` puts its harness under the shared tests."""

import pkgutil
from importlib import import_module

from tests.support import writers

WRITERS = {
    each.name: import_module(f"{writers.__name__}.{each.name}") for each in pkgutil.iter_modules(writers.__path__)
}
EVERY = {name: module.sample for name, module in WRITERS.items()}
# Those whose records are lines of JSON, and not a database.
OF_LINES = {name: sample for name, sample in EVERY.items() if getattr(WRITERS[name], "WRITES_LINES", True)}
