"""Finds and follows the light's phase in the events."""
