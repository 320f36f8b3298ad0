"""Has glibc reuse the memory of one frame for the next."""

import ctypes
import platform

# From malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_frames() -> None:
    """By default each of rclpy's copies of a frame is returned to the kernel, and faulted in again.

    For 2560x1920 that doubles the node's processor time. Call this before any thread starts.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)  # The heaps of other threads are unmapped whatever the thresholds.
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 256 << 20)
