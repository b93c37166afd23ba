"""The current frame, from the last key-frame and the events since."""
