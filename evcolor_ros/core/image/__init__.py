"""Colour, lenses, resampling and image metrics."""
