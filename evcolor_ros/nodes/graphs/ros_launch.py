"""A graph as a launch description that is safe to include: it stops only its own processes."""

import inspect
from dataclasses import fields, replace
from functools import partial
from typing import Any

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
    TimerAction,
)
from launch.event_handlers import OnShutdown
from launch.events.process import ShutdownProcess
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from evcolor_ros.nodes.common.settings import RESPAWN_VARIABLE
from evcolor_ros.nodes.graphs.definitions import GRAPHS, NodeSpec, build
from evcolor_ros.nodes.graphs.supervision import RESPAWN_DELAY_S, STOP_TIMEOUT_S, Supervisor

_PROCESS_OPTIONS = {"output": "screen", "sigterm_timeout": str(STOP_TIMEOUT_S)}


def describe(graph: str) -> Any:
    arguments = fields(GRAPHS[graph][0])
    declarations = [
        DeclareLaunchArgument(
            argument.name,
            default_value=_as_text(argument.metadata["default"]),
            description=argument.metadata["description"],
        )
        for argument in arguments
    ]

    def start(context: Any) -> list[Any]:
        present = {argument.name for argument in arguments} & context.launch_configurations.keys()
        given = _meant_for_us(present, context)
        values = {name: context.launch_configurations[name] for name in given}
        actions = _RunningGraph().start(build(graph, values), context)
        if given != present:
            ignored = ", ".join(sorted(present - given))
            actions.append(LogInfo(msg=f"evcolor_ros ignores what was not passed to its include: {ignored}."))
        return actions

    # The declarations come last and in a group, so that their defaults neither count as given nor reach the parent.
    return LaunchDescription([OpaqueFunction(function=start), GroupAction(declarations)])


class _RunningGraph:
    def __init__(self) -> None:
        self._supervisor = Supervisor()
        self._processes: list[Any] = []

    def start(self, nodes: list[NodeSpec], context: Any) -> list[Any]:
        pushed_namespace = context.launch_configurations.get("ros_namespace")
        for node in nodes:
            if pushed_namespace:
                node = replace(node, parameters={**node.parameters, "robot_namespace": pushed_namespace})
            process = Node(
                package="evcolor_ros",
                executable=node.executable,
                namespace=node.namespace,
                ros_arguments=node.parameter_arguments(),
                on_exit=partial(self._on_exit, node),
                **_PROCESS_OPTIONS,
            )
            self._processes.append(process)
        return [*self._processes, RegisterEventHandler(OnShutdown(on_shutdown=self._on_shutdown))]

    def _on_exit(self, node: NodeSpec, event: Any, context: Any) -> list[Any]:
        self._processes.remove(event.action)
        if context.is_shutdown:
            return []
        was_stopping = self._supervisor.is_stopping
        if self._supervisor.should_respawn(node, event.returncode):
            respawn = OpaqueFunction(function=self._respawn, args=[node, event])
            return [TimerAction(period=RESPAWN_DELAY_S, actions=[respawn])]
        if was_stopping:
            return []
        return [EmitEvent(event=ShutdownProcess(process_matcher=lambda process: process in self._processes))]

    def _respawn(self, context: Any, node: NodeSpec, exited: Any) -> list[Any]:
        """Repeat the command itself. The parent's namespace, remappings and parameters are out of scope by now."""
        if self._supervisor.is_stopping:
            return []
        process = ExecuteProcess(
            name=node.executable,
            cmd=exited.cmd,
            prefix="",
            cwd=exited.cwd,
            env=exited.env,
            additional_env={RESPAWN_VARIABLE: "1"},
            on_exit=partial(self._on_exit, node),
            **_PROCESS_OPTIONS,
        )
        self._processes.append(process)
        return [process]

    def _on_shutdown(self, event: Any, context: Any) -> None:
        """If the launch ends because our failure left nothing running, make it exit non-zero.

        `launch` does that for any error reported to its event loop. Raising one would skip other shutdown handlers.
        """
        if self._supervisor.failure and event.reason == "idle":
            context.asyncio_loop.call_exception_handler({"message": self._supervisor.failure})


def _meant_for_us(names: set[str], context: Any) -> set[str]:
    """Of the launch configurations `names`, those that are arguments of this launch file.

    `launch` keeps all arguments in one table, so a parent's own `namespace`, `device` or `start` would look like ours.
    Ours are those passed to our include, or to an outer one through files that do not declare them. The command line
    is the outermost include. `use_sim_time` is always inherited, as is the custom.
    """
    enclosing = _enclosing_entities()
    if not any(isinstance(entity, IncludeLaunchDescription) for entity in enclosing):
        return names
    ours = {"use_sim_time"}
    parents_own: set[str] = set()
    for entity in enclosing:
        if isinstance(entity, IncludeLaunchDescription):
            passed = {
                perform_substitutions(context, normalize_to_list_of_substitutions(name))
                for name, _ in entity.launch_arguments
            }
            ours |= passed - parents_own
        else:
            parents_own |= {child.name for child in entity.entities if isinstance(child, DeclareLaunchArgument)}
    return names & ours


def _enclosing_entities() -> list[Any]:
    """The includes and descriptions being executed, innermost first. `launch` keeps them only on the call stack."""
    return [
        value
        for frame in inspect.stack(context=0)
        for value in frame.frame.f_locals.values()
        if isinstance(value, IncludeLaunchDescription | LaunchDescription)
    ]


def _as_text(default: object) -> str:
    if isinstance(default, tuple):
        return ",".join(map(_as_text, default))
    if isinstance(default, bool):
        return str(default).lower()
    return f"{default:g}" if isinstance(default, float) else str(default)
