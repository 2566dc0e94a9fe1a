"""Jobs on 1 MB of input: four kinds in every language, and six more in jq."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean

from bench import peers
from bench.figures import Speed, Table, speed_table
from bench.product import in_pool, warm_pool
from bench.turns import Effort, Run, race
from bench.workloads import LANGUAGES, LARGE_JOBS, MORE_JQ_JOBS, Workload, workload


def _javascript(label: str, ours: Run, work: Workload, effort: Effort) -> Speed:
    with peers.quickjs(work) as ways:
        times = race({"sandpool": ours, **ways}, work.answer(), effort)
    return Speed(label, times["sandpool"], "quickjs-rs", peers.best(times, "quickjs-rs"))


def _jq(label: str, ours: Run, work: Workload, effort: Effort) -> Speed:
    times = race({"sandpool": ours, "jq": peers.spawned_jq(work)}, work.answer(), effort)
    return Speed(label, times["sandpool"], "spawning jq", times["jq"])


def _python(label: str, ours: Run, work: Workload, effort: Effort) -> Speed:
    with peers.monty(work) as monty:
        refusal = peers.monty_refusal(monty)
        times = race({"sandpool": ours} | ({} if refusal else {peers.MONTY: monty}), work.answer(), effort)
    return Speed(label, times["sandpool"], peers.MONTY, refusal or times[peers.MONTY])


def measure(languages: Sequence[str], effort: Effort) -> Table:
    rows, means = [], []
    for language in languages:
        compare, title = {"javascript": _javascript, "jq": _jq, "python": _python}[language], LANGUAGES[language]
        with warm_pool([language]) as pool:
            names = LARGE_JOBS + MORE_JQ_JOBS * (language == "jq")
            works = {f"{title}, {name}": workload(name) for name in names}
            kinds = [compare(label, in_pool(pool, language, work), work, effort) for label, work in works.items()]
        rows += kinds
        if ran := [row for row in kinds if row.ratio]:
            ours, theirs = geometric_mean(row.ours for row in ran), geometric_mean(row.theirs for row in ran)
            mean = Speed(f"{title}, geometric mean of {len(ran)}", ours, ran[0].against, theirs)
            rows.append(mean)
            means.append(replace(mean, work=f"1 MB {title}, mean of {len(ran)}"))
    return speed_table(rows)._replace(bars=means)
