"""The driver for iniVation cameras."""
