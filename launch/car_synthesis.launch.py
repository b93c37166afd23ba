"""Publish /evcolor/rgb from a recording, a camera, the simulator or another driver's topics."""

from launch import LaunchDescription

from evcolor_ros.nodes.graphs.ros_launch import describe


def generate_launch_description() -> LaunchDescription:
    return describe("car_synthesis")
