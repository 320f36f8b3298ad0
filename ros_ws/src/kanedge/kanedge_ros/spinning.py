"""Which thread runs which callback."""

import threading
from concurrent.futures import ThreadPoolExecutor

from rclpy.exceptions import InvalidHandle
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.subscription import Subscription
from rclpy.task import Task

from kanedge.redact import redact


def spin(node: Node, stop: threading.Event) -> None:
    """Messages run on this thread. Services and timers, which may load a model, run beside it.

    rclpy's multi-threaded executor rebuilds its wait set three times for each message.
    """

    def run(task: Task) -> None:
        task()
        # rclpy raises when it is asked for an invalid transition, and that must not end the node.
        if error := task.exception():
            node.get_logger().error(redact(str(error)), throttle_duration_sec=1)

    executor = SingleThreadedExecutor()
    executor.add_node(node)
    with ThreadPoolExecutor(2) as pool:
        while not stop.is_set():
            try:
                task, entity, _ = executor.wait_for_ready_callbacks()
            except InvalidHandle:
                continue  # A subscription was dropped just as the wait on it began.
            if isinstance(entity, Subscription):
                run(task)
            else:
                pool.submit(run, task)
    executor.shutdown()
