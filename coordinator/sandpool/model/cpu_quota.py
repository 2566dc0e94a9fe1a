"""Reads the CPU quota that Linux's control groups put on this process, as `docker run --cpus` and Kubernetes do."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROC_SELF = Path("/proc/self")


def _proc_lines(name: str) -> list[str]:
    try:
        return os.fsdecode((_PROC_SELF / name).read_bytes()).split("\n")
    except OSError:  # This is not Linux, or /proc is not mounted.
        return []


def _unescape(field: str) -> str:
    """Decodes a path from mountinfo, which writes a space, tab, newline or backslash as an octal escape."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _own_groups() -> dict[str, PurePosixPath]:
    """This process's group in each hierarchy that can limit its CPU time, by that hierarchy's file system type."""
    groups = {}
    for line in filter(None, _proc_lines("cgroup")):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _group_folders() -> Iterator[tuple[str, Path]]:
    """The file system type and folder of this process's group, and of each ancestor that is mounted here."""
    groups = _own_groups()
    for line in filter(None, _proc_lines("mountinfo")):
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split(" ")
        if kind not in groups or (kind == "cgroup" and "cpu" not in options.split(",")):
            continue
        # A container often mounts only its own part of the hierarchy, so the mount's root need not be "/".
        root, mount_point = map(_unescape, mount.split(" ")[3:5])
        if groups[kind].is_relative_to(root) and ".." not in (group := groups[kind].relative_to(root)).parts:
            for ancestor in (group, *group.parents):
                yield kind, Path(mount_point, ancestor)


def _quota_of(kind: str, folder: Path) -> float | None:
    try:
        if kind == "cgroup2":
            quota, period = (folder / "cpu.max").read_text().split()
        else:
            quota, period = ((folder / f"cpu.cfs_{name}_us").read_text().strip() for name in ("quota", "period"))
    except OSError:  # The root group has no such file, nor has a group whose CPU controller is off.
        return None
    return None if quota in ("max", "-1") else int(quota) / int(period)


def cpu_quota() -> int | None:
    """The CPUs' worth of time that this process may use, rounded up, or None if it has no quota.

    A group is also bound by the quota of every group above it, so the tightest one counts.
    """
    quotas = [quota for kind, folder in _group_folders() if (quota := _quota_of(kind, folder))]
    return math.ceil(min(quotas)) if quotas else None
