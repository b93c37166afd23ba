"""Clocks, jumps, stamp order and output times."""
