"""Training of the synthesis network on simulated cameras."""
