"""The optional fast path for inference on a CPU."""
