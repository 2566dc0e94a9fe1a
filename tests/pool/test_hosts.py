"""The processes that a pool may find itself in."""

import subprocess
import sys
import textwrap

import psutil

from tests.drivers import eventually, gone


def python(code, *flags):
    done = subprocess.run([sys.executable, *flags, "-c", textwrap.dedent(code)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_script_needs_no_main_guard_and_no_close(tmp_path):
    (script := tmp_path / "plain.py").write_text(
        "from sandpool import Pool\n"
        "pool = Pool('jq')\n"
        "print(pool.run('jq', '1').values[0], pool.status()['pool']['processes'][0]['pid'])\n"
        "pool.submit('jq', 'def f: f; f')\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    answer, pid = done.stdout.split()
    assert (answer, done.stderr) == ("1", "")
    eventually(lambda: not psutil.pid_exists(int(pid)) or gone(psutil.Process(int(pid))))


def test_a_pool_works_in_the_repl_beside_files_that_shadow_its_imports(tmp_path):
    (tmp_path / "wasmtime.py").write_text("raise SystemExit('shadowed')")
    typed = "from sandpool import Pool\nPool('jq').run('jq', '6 * 7').values\n"
    done = subprocess.run([sys.executable, "-P", "-qi"], input=typed, capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "[42]\n"


def test_a_pool_works_where_children_are_ignored_signals_blocked_and_stdin_closed():
    code = """
        import os, signal
        from sandpool import Limits, Pool
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGSEGV, signal.SIGILL])
        os.close(0)
        with Pool("js") as pool:
            print(pool.run("js", "for (;;);", limits=Limits(timeout_ms=10)).status)
            print(pool.run("js", "for (;;) console.log('x'.repeat(9999))").failure.reason, pool.run("js", "1").value)
    """
    assert python(code) == ["timed_out", "output_limit", "1"]


def test_a_pool_works_on_both_sides_of_a_fork_and_the_child_harms_none_of_the_parents_jobs():
    code = """
        import os, sys, threading
        from sandpool import Job, Pool
        called, release = threading.Event(), threading.Event()
        with Pool("js", workers=2, tools={"hold": lambda: called.set() or release.wait(60)}) as pool:
            held = pool.submit("js", "await tools.hold()")
            called.wait()
            pids = lambda: {worker["pid"] for worker in pool.status()["pool"]["processes"]}
            parents = pids()
            if (child := os.fork()) == 0:
                values = [result.value for result in pool.map(Job("js", f"-{n}") for n in range(1, 50))]
                print(values == [-n for n in range(1, 50)], pids().isdisjoint(parents))
                sys.exit()
            values = [result.value for result in pool.map(Job("js", f"{n}") for n in range(50))]
            status = os.waitpid(child, 0)[1]
            release.set()
            print(status, values == list(range(50)), held.result().value)
    """
    assert python(code, "-Wignore::DeprecationWarning") == ["True", "True", "0", "True", "True"]


def test_a_fork_of_the_caller_does_not_keep_a_killed_coordinators_workers_alive():
    code = """
        import os, sys
        from sandpool import Pool
        pool = Pool("jq")
        pid = pool.status()["pool"]["processes"][0]["pid"]
        if os.fork():
            print(pid, flush=True)
        sys.stdin.read()
    """
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as coordinator:
        worker = psutil.Process(int(coordinator.stdout.readline()))
        coordinator.kill()
        eventually(lambda: gone(worker))


def test_with_few_descriptors_jobs_share_the_workers_that_there_is_room_for():
    code = """
        import resource
        from sandpool import Job, Pool
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
        with Pool("js", workers=32) as pool:
            results = list(pool.map(Job("js", str(n)) for n in range(500)))
        print([result.failure or result.values for result in results] == [[n] for n in range(500)])
    """
    assert python(code) == ["True"]


def test_with_no_descriptors_a_job_is_told_the_way_out_and_the_pool_recovers():
    code = """
        import resource, time
        from sandpool import Job, Pool
        from sandpool.pool.processes import group
        group._PAUSES = (0, 0, 0)
        with Pool("jq", max_jobs_per_worker=1) as pool:
            pool.status()
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
            failure = list(pool.map([Job("jq", "1")] * 5))[-1].failure
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            while not pool.status()["availableLanguages"]:
                time.sleep(0.05)
            print(failure.retryable, "ulimit -n" in failure.message, pool.run("jq", "2").stdout)
    """
    assert python(code) == ["True", "True", "2"]
