"""Calibration: the only part of flicker that trains or simulates."""
