"""RGB lights and the patterns that they play."""
