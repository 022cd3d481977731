"""One module or package a harness, with all that is particular to it."""
