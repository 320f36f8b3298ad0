"""The library's log, in ROS's."""

import logging

from rclpy.node import Node

from kanedge.redact import redact


class _ToRos(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._log = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        text = redact(record.getMessage()).encode(errors="replace").decode()
        # rclpy wants one severity for each line that calls it.
        if record.levelno >= logging.WARNING:
            self._log.warning(text)
        else:
            self._log.info(text)


def forward_library_log(node: Node) -> None:
    log = logging.getLogger("kanedge")
    log.addHandler(_ToRos(node))
    log.setLevel(logging.INFO)
