"""Online calibration of the event sensor from key-frames."""
