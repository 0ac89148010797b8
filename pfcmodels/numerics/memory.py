"""How much more memory this process may take, by each of the limits that it runs under."""

import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil


def headroom() -> tuple[float, str]:
    """The bytes that the tightest limit leaves, and a phrase that names it.

    The machine's memory counts in full, since other programs' pages can be swapped out.
    """
    rooms = [(float(psutil.virtual_memory().total), "this machine's memory")]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken, name in (
            (psutil.RLIMIT_AS, used.vms, "ulimit -v"),
            (psutil.RLIMIT_DATA, used.data, "ulimit -d"),
        ):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                rooms.append((max(limit - taken, 0), f"what `{name}` leaves"))
        # Pages of mapped files are dropped before the group runs out.
        held, name = used.rss - used.shared, "what this container's or job's memory limit leaves"
        rooms += [(max(limit - held, 0), name) for limit in group_limits(Path("/"))]
    return min(rooms)


def group_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and of those above it, in bytes.

    A container sees its own group at the top of the tree, and a batch job further down.
    """
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            top, file = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            top, file = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        values = (_read(top / own / file).strip() for own in (group, *group.parents))
        yield from (int(value) for value in values if value.isdigit())


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # A group without a limit may have no such file.
        return ""
