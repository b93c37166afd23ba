"""The ROS 2 nodes and their graphs: parameters and topics, no algorithm."""
