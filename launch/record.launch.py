"""Record a camera or a rig into a ROS 2 bag, without synthesis."""

from launch import LaunchDescription

from evcolor_ros.nodes.graphs.ros_launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("record")
