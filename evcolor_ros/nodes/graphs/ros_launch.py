"""A graph as a launch description."""

from dataclasses import fields
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from evcolor_ros.core.errors import require
from evcolor_ros.nodes.graphs import definitions as graphs


def describe(graph: str) -> Any:
    arguments = fields(graphs.GRAPHS[graph][0])

    def start(context: Any) -> list[Any]:
        values = {argument.name: context.launch_configurations[argument.name] for argument in arguments}
        return [
            Node(
                package="evcolor_ros",
                executable=node.executable,
                ros_arguments=list(node.ros_arguments),
                output="screen",
                sigterm_timeout="30",
                on_exit=_end_graph,
            )
            for node in graphs.build(graph, values)
        ]

    declarations = [
        DeclareLaunchArgument(
            argument.name, default_value=argument.default or "", description=argument.metadata["description"]
        )
        for argument in arguments
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])


def _end_graph(event: Any, context: Any) -> list[Any]:
    if context.is_shutdown:
        return []
    # Only an exception makes `ros2 launch` exit non-zero.
    require(event.returncode == 0, f"{event.process_name} failed, so the graph stops.")
    return [Shutdown(reason=f"{event.process_name} has finished")]
