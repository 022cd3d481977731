"""From sums to the published values: rows, drill-downs, reports and problems."""
