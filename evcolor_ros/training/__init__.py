"""Training and fine-tuning of the networks, on simulated cameras and on recordings."""
