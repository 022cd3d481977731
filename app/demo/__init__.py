"""A made-up fleet, written as real files for the real readers."""
