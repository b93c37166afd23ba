"""The alignment and time offset between an event camera and a separate frame camera."""
