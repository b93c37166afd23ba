"""Colour from a flickering light. Flashing light can cause seizures: it stays dark until started."""

from launch import LaunchDescription

from evcolor_ros.nodes.graphs.ros_launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("flicker_capture")
