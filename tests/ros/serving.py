"""The other end of `Ros.peer`. Runs in the ROS environment."""

import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

import rclpy
from rclpy.executors import SingleThreadedExecutor


def serve(make_node):
    rclpy.init()
    node, executor, done = make_node(), SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin():
        while not done.is_set():
            executor.spin_once(timeout_sec=0.2)

    spinner = threading.Thread(target=spin)
    spinner.start()
    try:
        with Connection(int(sys.argv[1])) as connection, suppress(EOFError):
            while True:
                method, arguments, options = connection.recv()
                connection.send(getattr(node, method)(*arguments, **options))
    finally:
        done.set()
        spinner.join()
        node.destroy_node()
        rclpy.shutdown()
