"""Colour from one cycle's events. Inference only."""
