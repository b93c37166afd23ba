"""The networks and the classical baselines, in plain torch."""
