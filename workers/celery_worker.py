"""A Celery worker for one lane, as `loadlens worker` starts it."""

import sys

from service.jobs import lifecycle
from service.jobs.broker import TASK, Lane
from workers.process import begin


def main(lane: Lane) -> None:
    runtime = begin()
    assert runtime.broker is not None

    def run(job_id: str) -> None:
        lifecycle.run(runtime, job_id)

    runtime.broker.app.task(run, name=TASK)
    # The solo pool runs jobs in this process. Celery's default pool forks, and OpenMP hangs after a fork.
    options = [
        "--pool=solo",
        "--concurrency=1",
        "--without-gossip",
        "--without-mingle",
        "--without-heartbeat",
    ]
    runtime.broker.app.worker_main(["--quiet", "worker", f"--queues={lane.queue}", *options])


if __name__ == "__main__":
    main(Lane(sys.argv[1]))
