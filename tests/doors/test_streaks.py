"""`serve` sends a backlog of like jobs to its workers in frames, and its client cannot tell."""

import collections
import itertools
import random
import threading

import pytest

from tests.drivers import SPIN, Client, derive

FOREVER = SPIN["javascript"]


@pytest.fixture(scope="module")
def client(private_folders):
    with Client("--enable", "js,jq", "--workers", "1", "--timeout-ms", "60000", "--max-queue", "1000") as started:
        assert started.ask({"op": "status"})["availableLanguages"] == ["javascript", "jq"]
        yield started


def cancel(target):
    return {"id": f"cancel {target}", "op": "cancel", "target": target}


def status_of(answer):
    return answer["deriveExecution"]["status"]


def queue_behind_a_blocker(client, requests):
    """Nothing runs until the blocker is cancelled. Returns the pool's status once all the requests have been read."""
    client.send(derive(FOREVER, id="blocker"), *requests)
    return client.ask({"op": "status"})["pool"]


def release_the_blocker(client):
    client.send(cancel("blocker"))


def read_job(client):
    """Returns the next answer to a job other than the blocker."""
    while isinstance((answer := client.read())["id"], str):
        pass
    return answer


def test_like_jobs_share_frames_and_still_count_as_queued(client):
    pool = queue_behind_a_blocker(client, [derive(f"{number} * 2", id=number) for number in range(300)])
    assert (pool["running"], pool["queued"], pool["waitingForRoom"]) == (1, 300, 0)
    release_the_blocker(client)
    answers = [read_job(client) for _ in range(300)]
    assert [(answer["id"], answer["value"]) for answer in answers] == [(number, number * 2) for number in range(300)]
    # The jobs of a frame stop waiting together, so the later ones, which arrived later, have waited for less time.
    waits = [answer["deriveExecution"]["queueMs"] for answer in answers]
    assert sum(later < earlier for earlier, later in itertools.pairwise(waits)) > 20
    assert client.ask({"op": "status"})["pool"]["queued"] == 0


def test_one_worker_answers_a_mixture_in_the_order_that_it_was_sent(client):
    kinds = [{}, {"language": "jq"}, {"limits": {"timeoutMs": 50000}}, {"record": True}]
    chance = random.Random(1)
    chosen = [kind for _ in range(60) for kind in [chance.choice(kinds)] * chance.choice([1, 2, 3, 15])]
    queue_behind_a_blocker(client, [derive(str(number), id=number, **kind) for number, kind in enumerate(chosen)])
    release_the_blocker(client)
    assert [read_job(client)["id"] for _ in chosen] == list(range(len(chosen)))


def test_a_job_that_waits_for_a_frame_is_cancelled_at_once_and_alone(client):
    queue_behind_a_blocker(client, [derive(str(number), id=number) for number in range(20)])
    client.send(cancel(7))
    answers = {answer["id"]: answer for answer in (client.read(), client.read())}
    assert (status_of(answers[7]), answers["cancel 7"]["cancelled"]) == ("cancelled", True)
    assert client.ask(cancel(7))["cancelled"] is False
    assert client.ask({"op": "status"})["pool"]["queued"] == 19
    release_the_blocker(client)
    assert [read_job(client)["value"] for _ in range(19)] == [number for number in range(20) if number != 7]


def test_cancelling_the_job_that_a_frame_is_stuck_on_spares_those_behind_it(client):
    codes = [FOREVER if number == 40 else str(number) for number in range(80)]
    queue_behind_a_blocker(client, [derive(code, id=number) for number, code in enumerate(codes)])
    release_the_blocker(client)
    assert [read_job(client)["value"] for _ in range(40)] == list(range(40))
    client.send(cancel(40))
    assert status_of(read_job(client)) == "cancelled"
    assert [read_job(client)["value"] for _ in range(39)] == list(range(41, 80))


def test_a_streak_fills_the_queue_as_single_jobs_do(private_folders):
    with Client("--enable", "js", "--workers", "1", "--timeout-ms", "60000", "--max-queue", "5") as client:
        client.send(derive("await tools.wait()", id="caller", tools=["wait"]))
        assert "toolCall" in client.read()  # While that is unanswered, the server refuses what has no room.
        client.send(derive("console.log(1);" + FOREVER, id="blocker", streamOutput=True))
        assert "output" in client.read()
        client.send(*(derive("1", id=number) for number in range(7)))
        refusals = [(answer["id"], answer["failure"]["reason"]) for answer in (client.read(), client.read())]
        assert refusals == [(5, "queue_full"), (6, "queue_full")]


@pytest.mark.parametrize(("workers", "are_alike"), [(1, False), (2, False), (1, True)])
def test_cancelling_a_whole_streak_frees_its_places_and_no_more(private_folders, workers, are_alike):
    flags = ("--enable", "js,jq", "--workers", str(workers), "--timeout-ms", "60000", "--max-queue", "5")
    with Client(*flags) as client:
        assert client.ask({"op": "status"})["availableLanguages"] == ["javascript", "jq"]
        client.send(derive("await tools.wait()", id="caller", tools=["wait"]))
        assert "toolCall" in client.read()
        for number in range(workers):
            client.send(derive("console.log(1);" + FOREVER, id=f"blocker {number}", streamOutput=True))
            assert "output" in client.read()
        later = [derive("1", id=n, limits={"timeoutMs": 1000 if are_alike else 1000 + n}) for n in range(10, 16)]
        client.send(*(derive("1", id=number) for number in range(4)), *map(cancel, (1, 2, 3)), *later)
        answers = {answer["id"]: answer for answer in (client.read() for _ in range(8))}
        assert answers.keys() == {1, 2, 3, "cancel 1", "cancel 2", "cancel 3", 14, 15}
        assert [answers[number]["failure"]["reason"] for number in (14, 15)] == ["queue_full"] * 2
        pool = client.ask({"op": "status"})["pool"]
        assert (pool["queued"], pool["waitingForRoom"]) == (5, 0)


@pytest.mark.parametrize("seed", range(3))
def test_each_cancel_tells_the_truth_wherever_in_a_frame_it_finds_its_job(private_folders, seed):
    chance, requests, due = random.Random(seed), [], collections.defaultdict(list)
    for number in range(1500):
        is_endless = chance.random() < 0.01
        requests.append(derive(FOREVER if is_endless else f"console.log({number})", id=number))
        if is_endless or chance.random() < 0.2:
            due[min(1499, number + chance.randrange(80))].append(cancel(number))
        requests += due[number]
    # The queue is short, so that the server reads the cancels while frames are running.
    with Client("--enable", "js", "--workers", "2", "--timeout-ms", "300", "--max-queue", "40") as client:
        writer = threading.Thread(target=client.send, args=requests)
        writer.start()
        answers = {answer["id"]: answer for answer in (client.read() for _ in requests)}
        writer.join()
        assert client.ask({"op": "status"})["pool"]["queued"] == 0
    assert len(answers) == len(requests)
    for request in (request for request in requests if "operation" in request):
        answer = answers[request["id"]]
        if answers.get(f"cancel {request['id']}", {}).get("cancelled"):
            assert status_of(answer) == "cancelled"
        elif request["operation"]["code"] == FOREVER:
            assert status_of(answer) == "timed_out"
        else:
            assert (status_of(answer), answer["stdout"]) == ("success", f"{request['id']}\n")
