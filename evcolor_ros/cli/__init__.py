"""The `evcolor` command: arguments and progress, no algorithm. Heavy imports wait until a command runs."""
