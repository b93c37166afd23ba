"""Safe outputs and versioned files."""
