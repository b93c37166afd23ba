"""Real ROS processes, and a real node in the test's process to talk to them."""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters, SetParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import Trigger

from evcolor_ros import Progress
from evcolor_ros.codecs.encoder import StreamEncoder
from support.streams import MS, image_message

PATIENCE_S = 60


class Process:
    def __init__(self, command, log, **options):
        self._log = log
        self.child = subprocess.Popen([*map(str, command)], stdout=log, stderr=subprocess.STDOUT, **options)

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def node_pid(self, executable):
        """Of one of the nodes that `evcolor run` has started, or None."""
        for pid in Path(f"/proc/{self.child.pid}/task/{self.child.pid}/children").read_text().split():
            with suppress(FileNotFoundError, ProcessLookupError):
                if executable in Path(f"/proc/{pid}/cmdline").read_text().split("\0"):
                    return int(pid)
        return None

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

    def status(self, node):
        """The node's latest entry on /diagnostics. An empty one if there is none yet."""
        entries = (entry for report in reversed(self._diagnostics) for entry in report.status)
        return next((entry for entry in entries if entry.name.endswith(f"/{node}")), DiagnosticStatus())

    def says(self, node):
        return self.status(node).message

    def values(self, node):
        return {pair.key: pair.value for pair in self.status(node).values}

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


def publish_as_driver(ros, drive, frames, until, more_passes=0):
    """Loop `drive`'s events on /dvs/camera and `frames` on /rgb, beside a lidar, until `until` holds after a pass."""
    publishers = {
        "camera/events": ros.node.create_publisher(PointCloud2, "/dvs/camera/events", 200),
        "camera/camera_info": ros.node.create_publisher(CameraInfo, "/dvs/camera/camera_info", 200),
    }
    images = ros.node.create_publisher(Image, "/rgb/image_raw", 10)
    lidar = ros.node.create_publisher(PointCloud2, "/lidar", 1)

    def one_pass():
        encoder = StreamEncoder(drive.size)
        for true, published in zip(drive.frames, frames, strict=True):
            images.publish(image_message(published.image, published.t, ros1=False))
            lidar.publish(PointCloud2())
            for item in (drive.between(true.t - 50 * MS, true.t), Progress(true.t)):
                for message in encoder.feed(item):
                    publishers[message.topic].publish(message.raw)
            ros.pause(0.05)
        return until()

    ros.until(one_pass)
    for _ in range(more_passes):
        one_pass()


def loops(frames):
    """How often the stamps step back."""
    return np.count_nonzero(np.diff([stamp(frame) for frame in frames]) < 0)


def stamp(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def picture(message):
    return np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, -1)
