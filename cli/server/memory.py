"""How a server holds its memory, so that deciding and folding spend less time on pages."""

import asyncio
import ctypes
import platform
import time
from pathlib import Path

_SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_MADV_NOHUGEPAGE, _MADV_COLLAPSE = 15, 25
_SECONDS_BETWEEN_LOOKS = 1
_BUSY_SECONDS = 0.05
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_FREED_BYTES_KEPT = 64 * 2**20
_LARGEST_BUFFER = 8 * 2**20


def keep_freed_buffers() -> None:
    """Each commit and fetch takes some megabytes. Left alone, glibc hands them back, and the next faults them in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_BUFFER)
        mallopt(_M_TRIM_THRESHOLD, _FREED_BYTES_KEPT)


async def keep_on_huge_pages() -> None:
    """Start it before the state is loaded.

    State is many small objects in no order, so looking at it often misses the processor's cache of page addresses,
    which is especially slow in a virtual machine. Python asks for memory in pieces that are too small to be given huge
    pages, but since Linux 6.1 a process can have them merged afterwards.
    """
    if not are_huge_pages_allowed():
        return
    _advise_heaps(_MADV_NOHUGEPAGE)  # What it has so far is shared with its siblings, and merging would copy that.
    while True:
        before = time.thread_time()
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        if time.thread_time() - before > _BUSY_SECONDS:
            await asyncio.to_thread(_advise_heaps, _MADV_COLLAPSE)


def are_huge_pages_allowed() -> bool:
    """Merging would take no notice of the machine's setting."""
    try:
        return "[never]" not in _SETTING.read_text()
    except OSError:
        return False


def _advise_heaps(advice: int) -> None:
    """It changes no contents, so a failure does no harm, and nor does a mapping that has changed since it was read."""
    madvise = ctypes.CDLL(None).madvise
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, _, *name = line.split()
        if permissions == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)
