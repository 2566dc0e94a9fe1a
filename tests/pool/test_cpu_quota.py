"""The default number of workers on a 48-core machine, under control groups laid out as the kernel shows them."""

import os

import pytest

from sandpool import Pool

V2 = "30 20 0:26 {root} {mount} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = "31 20 0:27 {root} {mount} rw,nosuid - cgroup cgroup rw,cpu,cpuacct\n"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


HOSTS = {
    "v2 container": ("0::/", V2, "/", {"cpu.max": "200000 100000"}, 2),
    "v2 without a quota": ("0::/a", V2, "/", {"a/cpu.max": "max 100000"}, 48),
    "a fraction rounds up": ("0::/", V2, "/", {"cpu.max": "125000 50000"}, 3),
    "less than one CPU": ("0::/", V2, "/", {"cpu.max": "10000 100000"}, 1),
    "more than the cores": ("0::/", V2, "/", {"cpu.max": "6400000 100000"}, 48),
    "a tighter ancestor": ("0::/a/b/c", V2, "/", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
    "a tighter leaf": ("0::/a/b:c", V2, "/", {"a/cpu.max": "900000 100000", "a/b:c/cpu.max": "400000 100000"}, 4),
    "a group outside the namespace": ("0::/../a", V2, "/", {"cpu.max": "200000 100000"}, 48),
    "v1 container": ("4:cpu,cpuacct:/docker/1f\n3:cpuset:/\n0::/", V1, "/docker/1f", v1(".", 200_000), 2),
    "v1 ancestor": ("4:cpu,cpuacct:/pod/app", V1, "/", v1(".", -1) | v1("pod", 500_000) | v1("pod/app", -1), 5),
    "v1 without a quota": ("4:cpu,cpuacct:/", V1, "/", v1(".", -1), 48),
    "another group's mount": ("4:cpu,cpuacct:/ours", V1, "/theirs", v1(".", 100_000), 48),
    "nothing mounted": ("0::/", "", "/", {}, 48),
}


@pytest.mark.parametrize("host", HOSTS)
def test_the_default_worker_count_stays_within_the_cpu_quota(host, tmp_path, monkeypatch):
    groups, mountinfo, root, files, expected = HOSTS[host]
    mount = tmp_path / "control groups"
    for name, content in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(f"{content}\n")
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(mountinfo.format(root=root, mount=str(mount).replace(" ", r"\040")))
    monkeypatch.setattr("sandpool.model.cpu_quota._PROC_SELF", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(48)))
    with Pool([]) as default, Pool([], workers=7) as chosen:
        assert [pool.status()["pool"]["workers"] for pool in (default, chosen)] == [expected, 7]
