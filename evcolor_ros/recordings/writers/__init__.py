"""Bags, videos and folders of images."""
