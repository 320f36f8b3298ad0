"""The `field_inspect` executable."""

import signal
import sys
import threading

import rclpy
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.signals import SignalHandlerOptions

try:
    import cv2

    from kanedge.errors import InputError
    from kanedge.redact import RedactingStream
    from kanedge_ros.heap import keep_freed_frames
    from kanedge_ros.log_bridge import forward_library_log
    from kanedge_ros.node import FieldInspect
    from kanedge_ros.parameters import value_of
    from kanedge_ros.spinning import spin
except ModuleNotFoundError as error:
    sys.exit(
        f"{sys.executable} has no module {error.name}. The node runs under the Python that ran "
        "colcon: install kanedge into that one, as docs/ros.md shows, and build again."
    )


def main() -> int:
    keep_freed_frames()
    sys.stderr = RedactingStream(sys.stderr)
    # rclpy's own handlers would end the context under a frame that is still being published.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    cv2.setNumThreads(1)  # The other cores are for the network, DDS and the rest of the robot.
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        print(
            f"Cannot start: {error}\nIn a parameter file, indent with spaces, "
            'and write an empty value as "".',
            file=sys.stderr,
        )
        return 2
    node = FieldInspect()
    forward_library_log(node)
    try:
        if value_of(node, "autostart"):
            if node.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                return 2
            node.trigger_activate()
        spin(node, stop)
    except InputError as error:
        node.get_logger().error(f"Cannot start: {error}")
        return 2
    finally:
        node.release()
        node.destroy_node()
        rclpy.shutdown()
    return 0
