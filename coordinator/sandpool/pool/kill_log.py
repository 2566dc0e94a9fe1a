"""Tells the owner's log of each worker that is killed or lost in the middle of a job."""

import logging
from contextlib import suppress

from sandpool.concurrency.tasks import Offload, Task
from sandpool.concurrency.threads import NoThreadError
from sandpool.model.checked_job import CheckedJob
from sandpool.model.failure import Failure
from sandpool.model.log import LOGGER, is_heard

_ASKED_FOR = ("cancelled", "suspended", "tape_ended")  # Nothing went wrong in a job that is killed for one of these.


def log_end_of_worker(job: CheckedJob, pid: int | None, failure: Failure | None, is_lost: bool) -> Task[None]:
    """`failure` is None if the script had not begun. Only its reason is told, as its message may quote the script."""
    reason = failure.reason if failure else "it had not begun its job, which moves to another"
    if not is_heard(level := logging.INFO if reason in _ASKED_FOR else logging.WARNING):
        return
    whose = "" if job.tenant is None else f" of the tenant {job.tenant!r}"
    facts = "lost" if is_lost else "killed", job.language, pid, whose, reason
    fields = {"language": job.language, "pid": pid, "tenant": job.tenant, "reason": failure and failure.reason}
    with suppress(NoThreadError):  # A handler may block, so it must not run where other jobs' deadlines are kept.
        yield Offload(lambda: LOGGER.log(level, "%s the %s worker %s during a job%s: %s", *facts, extra=fields))
