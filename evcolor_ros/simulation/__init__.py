"""A simulated event camera, and scenes to point it at."""
