"""Restoration: the picture where the frame camera is blurred, clipped, too dark or absent."""
