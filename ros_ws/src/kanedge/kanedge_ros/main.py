"""The `field_inspect` executable."""

import signal
import sys
import threading

import rclpy
from rclpy.exceptions import InvalidHandle
from rclpy.executors import MultiThreadedExecutor
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.signals import SignalHandlerOptions

try:
    import cv2

    from kanedge.redact import RedactingStream, redact
    from kanedge_ros.node import FieldInspect
except ModuleNotFoundError as error:
    sys.exit(
        f"{sys.executable} has no module {error.name}. The node runs under the Python that ran "
        "colcon: install kanedge into that one, as docs/ros.md shows, and build again."
    )


def _spin(node: FieldInspect, stop: threading.Event) -> None:
    # A thread each for frames, controls, and positions with diagnostics.
    executor = MultiThreadedExecutor(num_threads=3)
    executor.add_node(node)
    while not stop.is_set():
        try:
            executor.spin_once()
        except InvalidHandle:
            continue  # A subscription was dropped just as the executor began to wait on it.
        except Exception as error:  # rclpy raises here when it is asked for an invalid transition.
            node.get_logger().error(redact(str(error)), throttle_duration_sec=1)
    # rclpy's own shutdown does not wait for the callbacks that are running.
    executor._executor.shutdown()
    executor.shutdown()


def main() -> int:
    sys.stderr = RedactingStream(sys.stderr)
    # rclpy's own handlers would end the context under a frame that is still being published.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    cv2.setNumThreads(1)  # The other cores are for the network, DDS and the rest of the robot.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = FieldInspect()
    try:
        if node.get_parameter("autostart").value:
            if node.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                return 2
            node.trigger_activate()
        _spin(node, stop)
    finally:
        node.release()
        node.destroy_node()
        rclpy.shutdown()
    return 0
