"""A server keeps its freed buffers. It gets huge pages for its state, and none for what its processes may share."""

import platform
import re
import subprocess
import sys

import pytest

from hostfold.cli.server.memory import are_huge_pages_allowed

KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))

PROGRAM = """
import asyncio, re
from pathlib import Path
from hostfold.cli.server import memory

def huge_mib():
    return int(re.search(r"AnonHugePages: *(\\d+)", Path("/proc/self/smaps_rollup").read_text())[1]) >> 10

def objects(mib):
    return [b"x" * (mib + 400) for _ in range(mib * 2**20 // 500)]

async def main():
    memory._SECONDS_BETWEEN_LOOKS, memory._BUSY_SECONDS = 0.01, 0
    shared = objects(40)
    task = asyncio.create_task(memory.keep_on_huge_pages())
    await asyncio.sleep(0)
    before, state = huge_mib(), objects(16)
    while huge_mib() < before + 8 and not task.done():
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.get_running_loop().shutdown_default_executor()
    print(huge_mib() - before)

asyncio.run(main())
"""

COMMITS = """
import resource
from hostfold.cli.server import memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        [b"x" * 900_000 for _ in range(8)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults(), memory.keep_freed_buffers() or faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_the_buffers_of_one_commit_serve_the_next():
    before, after = map(int, subprocess.check_output([sys.executable, "-c", COMMITS], timeout=60).split())
    assert after < before / 10


@pytest.mark.skipif(not are_huge_pages_allowed() or KERNEL < (6, 1), reason="this kernel merges no pages")
def test_only_what_is_allocated_later_is_merged():
    merged = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True, timeout=60).stdout
    assert 8 <= int(merged) <= 24
