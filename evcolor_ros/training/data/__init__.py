"""Training sequences, simulated and recorded."""
