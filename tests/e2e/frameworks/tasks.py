"""A Celery application, set up as integrations/celery says. Run as a program, it dispatches one of each task."""

import os
import time

import tracing  # noqa: F401
from celery import Celery

app = Celery("tasks", broker=os.environ["REDIS_URL"])


@app.task(name="plain")
def plain():
    time.sleep(0.3)


@app.task(name="delayed")
def delayed():
    pass


@app.task(name="retried", bind=True)
def retried(self):
    if self.request.retries == 0:
        raise self.retry(exc=ValueError("once"), countdown=4)


@app.task(name="broken")
def broken():
    raise ValueError("always")


@app.task(name="overrunning", time_limit=2)
def overrunning():
    time.sleep(60)


if __name__ == "__main__":
    for task in (plain, retried, broken, overrunning):
        task.apply_async(queue="ai")
    delayed.apply_async(queue="ai", countdown=4)
