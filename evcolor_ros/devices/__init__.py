"""Physical cameras and lights."""
