"""Services that take their time, without holding up the node's topics."""

import threading
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from evcolor_ros.core.errors import InputError
from evcolor_ros.nodes.common.node import EvcolorNode


def serve(node: EvcolorNode, name: str, job: Callable[[], str]) -> None:
    """Offer a std_srvs/Trigger. Its message is what `job` returns, or why it refused.

    `job` runs in a thread, one call at a time. The node waits for it as it ends, so it must return soon after
    `node.stop` is set.
    """
    running = threading.Lock()

    def run(reply: Any) -> None:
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
        reply = Future(executor=node.executor)
        threading.Thread(target=node.guarded(run), args=(reply,), daemon=True).start()
        response.success, response.message = await reply
        node.get_logger().info(f"{name}: {response.message}")
        return response

    def wait_for_job() -> None:
        with running:
            pass

    node.uses_coroutines = True
    node.create_service(Trigger, name, respond, callback_group=MutuallyExclusiveCallbackGroup())
    node.resources.callback(wait_for_job)
