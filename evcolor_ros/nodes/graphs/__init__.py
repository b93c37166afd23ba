"""Which nodes each launch file starts, with which parameters."""
