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
    """Offer a std_srvs/Trigger. Its message is what `job` returns, or why it refused."""

    def run(done: Any) -> None:
        try:
            done.set_result((True, job()))
        except (InputError, OSError) as error:
            done.set_result((False, str(error)))
        except Exception as error:
            node.fail(error)

    async def respond(_: Any, response: Any) -> Any:
        done = Future(executor=node.executor)
        threading.Thread(target=run, args=(done,), daemon=True).start()
        response.success, response.message = await done
        node.get_logger().info(f"{name}: {response.message}")
        return response

    node.create_service(Trigger, name, respond, callback_group=MutuallyExclusiveCallbackGroup())
