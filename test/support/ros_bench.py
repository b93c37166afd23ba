"""Real ROS processes, and a real node in the test's process to talk to them."""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

PATIENCE_S = 60


class Process:
    def __init__(self, command, log, **options):
        self._log = log
        self.child = subprocess.Popen([*map(str, command)], stdout=log, stderr=subprocess.STDOUT, **options)

    @property
    def output(self):
        with open(self._log.name) as log:  # noqa: PTH123
            return log.read()

    def has_ended(self):
        return self.child.poll() is not None

    def wait(self):
        return self.child.wait(PATIENCE_S)

    def interrupt(self):
        self.child.send_signal(signal.SIGINT)
        return self.wait()


class Bench(ExitStack):
    def __enter__(self):
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        self.callback(rclpy.shutdown)
        self.node = rclpy.create_node("bench")
        self.callback(self.node.destroy_node)
        self._processes = []
        self._diagnostics = self.listen(DiagnosticArray, "/diagnostics")
        return self

    def start(self, *command, **options):
        process = Process(command, self.enter_context(tempfile.NamedTemporaryFile()), **options)  # noqa: SIM115
        self.callback(process.interrupt)
        self._processes.append(process)
        return process

    def evcolor(self, *arguments):
        return self.start(sys.executable, "-m", "evcolor_ros", *arguments)

    def run(self, executable, *options, **parameters):
        words = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        return self.start(
            sys.executable, "-m", "evcolor_ros.nodes.common.entry", executable, "--ros-args", *options, *words
        )

    def graph(self, name="car_synthesis", **arguments):
        return self.evcolor("run", name, *(f"{key}:={value}" for key, value in arguments.items()))

    def listen(self, kind, topic, qos=100):
        received = []
        self.node.create_subscription(kind, topic, received.append, qos)
        return received

    def says(self, node):
        """The node's latest diagnostic message."""
        messages = [s.message for report in self._diagnostics for s in report.status if s.name.endswith(f"/{node}")]
        return messages[-1] if messages else ""

    def values(self, node):
        """The values of the node's latest diagnostics."""
        reports = [s.values for report in self._diagnostics for s in report.status if s.name.endswith(f"/{node}")]
        return {pair.key: pair.value for pair in reports[-1]} if reports else {}

    def call(self, service, patience=PATIENCE_S):
        reply = self._ask(Trigger, service, Trigger.Request(), patience)
        return reply.success, reply.message

    def set_parameter(self, node, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        (result,) = self._ask(SetParameters, f"{node}/set_parameters", request).results
        return result.successful, result.reason

    def get_parameter(self, node, name):
        (value,) = self._ask(GetParameters, f"{node}/get_parameters", GetParameters.Request(names=[name])).values
        return parameter_value_to_python(value)

    def describe_parameters(self, node):
        names = self._ask(ListParameters, f"{node}/list_parameters", ListParameters.Request()).result.names
        request = DescribeParameters.Request(names=names)
        return self._ask(DescribeParameters, f"{node}/describe_parameters", request).descriptors

    def _ask(self, kind, service, request, patience=PATIENCE_S):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        self.pause(0.2)  # The reply's way back connects a moment later.
        reply = client.call_async(request)
        self.until(reply.done, patience)
        return reply.result()

    def until(self, condition, patience=PATIENCE_S):
        deadline = time.monotonic() + patience
        next_check = time.monotonic() + 1
        while not condition():
            if time.monotonic() > next_check:
                output = "\n".join(process.output for process in self._processes)
                assert time.monotonic() < deadline and "Traceback" not in output, output
                next_check += 1
            rclpy.spin_once(self.node, timeout_sec=0.02)

    def pause(self, seconds):
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline)


def stamp(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def picture(message):
    return np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, -1)
