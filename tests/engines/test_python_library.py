"""The parts of the standard library that need OpenSSL, threads, fresh randomness or 64 bits on another host."""

import hashlib
import random

import pytest


def test_pbkdf2_agrees_with_openssl(pool):
    cases = [["sha256", "phrase", 100, None], ["sha1", "x" * 65, 2, 45], ["SHA512", "", 1, 1], ["md5", "x" * 64, 3, 16]]
    code = (
        "import hashlib\n[hashlib.pbkdf2_hmac(h, p.encode(), b'salt', n, size).hex() for h, p, n, size in args['all']]"
    )
    expected = [hashlib.pbkdf2_hmac(h, p.encode(), b"salt", n, size).hex() for h, p, n, size in cases]
    assert pool.run("python", code, args={"all": cases}).check().value == expected


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ("'sha1', 'text', b'', 1", "TypeError"),
        ("'sha1', b'', b'', 0", "ValueError"),
        ("'no', b'', b'', 1", "ValueError"),
    ],
)
def test_pbkdf2_refuses_bad_arguments(pool, arguments, kind):
    assert pool.run("python", f"import hashlib; hashlib.pbkdf2_hmac({arguments})").failure.type == kind


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("await asyncio.gather(*(asyncio.to_thread(len, w) for w in ['ab', 'cde']))", [2, 3]),
        ("await asyncio.get_running_loop().run_in_executor(None, pow, 2, 5)", 32),
        ("await asyncio.to_thread(lambda: asyncio.run(asyncio.sleep(0, 'inner')))", "inner"),
        ("with ThreadPoolExecutor(4) as p: found = list(p.map(abs, [-1, -2]))\nfound", [1, 2]),
        ("p = ThreadPoolExecutor()\n[f.result() for f in as_completed([p.submit(int, '11', base=2)])]", [3]),
        ("p = ThreadPoolExecutor()\np.submit(lambda: p.submit(abs, -1).result()).result()", 1),
        ("type(ThreadPoolExecutor().submit(int, 'x').exception()).__name__", "ValueError"),
        (
            "a = []; p = ThreadPoolExecutor(initializer=a.append, initargs=[0]); list(p.map(a.append, [1, 2])); a",
            [0, 1, 2],
        ),
    ],
)
def test_work_handed_to_a_thread_runs_in_line(pool, code, value):
    imports = "import asyncio\nfrom concurrent.futures import ThreadPoolExecutor, as_completed\n"
    assert pool.run("python", imports + code).check().value == value


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("len(range(10**10))", "32-bit"),
        ("import bz2", "use gzip"),
        ("import tarfile; tarfile.open('a.tar.xz', 'w:xz')", "use gzip"),
        ("import zipfile; zipfile.ZipFile('a.zip', 'w', zipfile.ZIP_LZMA)", "use gzip"),
        ("import sqlite3; sqlite3.connect(':memory:').execute('create virtual table t using fts5(a)')", "LIKE"),
        ("'a' * 2**31", "32-bit"),
        ("import csv; csv.field_size_limit(2**40)", "32-bit"),
        ("import itertools; itertools.islice([], 10**10)", "32-bit"),
        ("import array; array.array('l', [2**40])", "32-bit"),
        ("import struct; struct.pack('l', 2**40)", "32-bit"),
        ("import hashlib; hashlib.scrypt", "use hashlib.pbkdf2_hmac"),
        ("from hashlib import scrypt", "use hashlib.pbkdf2_hmac"),
        ("import threading; threading.Thread().start()", "ThreadPoolExecutor"),
        ("import concurrent.futures as f; f.ProcessPoolExecutor()", "ThreadPoolExecutor"),
    ],
)
def test_what_this_build_cannot_do_gets_advice(pool, code, said):
    assert said in pool.run("python", code).failure.message


def test_an_overflow_that_any_python_has_is_not_blamed_on_32_bits(pool):
    assert "32-bit" not in pool.run("python", "2.0 ** 9999").failure.message


def test_no_generator_repeats_itself_in_the_next_job(pool):
    code = """
import email.utils, random, secrets, statistics, tempfile, uuid
[str(drawn) for drawn in (
    random.random(), random.gauss(), random.Random().random(), secrets.token_hex(), uuid.getnode(), uuid.uuid4(),
    uuid.uuid7().hex[-8:], uuid.uuid8(), next(tempfile._get_candidate_names()), statistics.NormalDist().samples(1),
    email.utils.make_msgid(domain='x').split('.')[2],
)]"""
    first, second = (pool.run("python", code).check().value for _ in range(2))
    assert set(first) & set(second) == set()


def test_a_seed_draws_the_usual_numbers_from_a_range_of_any_length(pool):
    draws = "[random.sample(range(10**10, 5, -3), 3), random.choices(range(10**12), k=2), random.sample('abc', 2)]"
    expected = eval(draws, {"random": random.Random(1)})
    assert pool.run("python", f"import random; random.seed(1); {draws}").check().value == expected
