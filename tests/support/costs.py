"""Calls of a chosen cost."""


def costing(dollars):
    """The counts of a Claude call to `OPUS` that costs exactly that."""
    return {"fresh": 5, "out": round(dollars * 40_000) - 1}
