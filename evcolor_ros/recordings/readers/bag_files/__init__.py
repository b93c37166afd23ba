"""The files that ROS bags are stored in, as timed messages. Each can also be read when it was cut short."""
