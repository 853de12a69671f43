"""The workers' settings. Celery finds this module in the folder that a worker starts in."""

import os

broker_url = result_backend = os.environ["REDIS_URL"]

# A step stays in the queue until it is done, so one whose process dies is given out again.
task_acks_late = True
task_reject_on_worker_lost = True
worker_prefetch_multiplier = 1

# If a whole worker is lost, its steps are given out again after this many seconds. A step that is
# merely slow is then given out too, so make it longer than your longest.
broker_transport_options = {"visibility_timeout": int(os.environ.get("LONGEST_STEP", 3600))}
