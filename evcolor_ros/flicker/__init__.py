"""Colour from a monochrome event camera and a flickering RGB light."""
