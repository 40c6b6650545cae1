"""When glibc gives memory back to the system. Other C libraries lack these calls, and are left alone."""

import ctypes
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_pages_between_batches() -> None:
    """Otherwise each batch's arrays are fresh pages, whose faults take a fifth of a list's time."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def return_free_pages() -> None:
    """Also those that lie between others."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
