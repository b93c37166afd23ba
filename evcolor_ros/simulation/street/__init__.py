"""A procedural street to drive through."""
