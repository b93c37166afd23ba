"""Services that take their time, without holding up the node's topics."""

import threading
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from evcolor_ros.core.errors import InputError
from evcolor_ros.nodes.common.node import EvcolorNode

Job = Callable[[], str]
"""The slow part of a call. It returns the reply's message, or raises an InputError that says why it refuses."""


def serve(node: EvcolorNode, name: str, job: Job) -> None:
    """Offer a std_srvs/Trigger.

    `job` runs in a thread, one call at a time. The node waits for it as it ends, so it must return soon after
    `node.stop` is set.
    """
    serve_in_order(node, name, lambda: job)


def serve_in_order(node: EvcolorNode, name: str, on_request: Callable[[], Job]) -> None:
    """Like `serve`, for calls that must take effect in the order of their arrival, across services.

    `on_request` runs in the executor as each call arrives, even while earlier ones are unanswered, so it must be quick.
    """
    running = threading.Lock()

    def run(job: Job, reply: Any) -> None:
        with running:
            if node.stop.is_set():
                return
            try:
                result = True, job()
            except (InputError, OSError) as error:
                result = False, str(error)
            if not node.stop.is_set():
                reply.set_result(result)

    async def respond(_: Any, response: Any) -> Any:
        try:
            job = on_request()
        except (InputError, OSError) as error:
            response.success, response.message = False, str(error)
        else:
            reply = Future(executor=node.executor)
            threading.Thread(target=node.guarded(run), args=(job, reply), daemon=True).start()
            response.success, response.message = await reply
        node.get_logger().info(f"{name}: {response.message}")
        return response

    def wait_for_job() -> None:
        with running:
            pass

    node.uses_coroutines = True
    node.create_service(Trigger, name, respond, callback_group=ReentrantCallbackGroup())
    node.resources.callback(wait_for_job)
