"""Every Redis key. Python fills a pattern with `%`; the Lua files get the same patterns as the table `K`.

A *batch* is a name with its settings, and owns what was paid for. A *submission* is one list of rows handed to a
batch, and owns what is asked for: so two producers can work on one batch, and rows can come and go.
A *lane* is a group of workers: `shared`, or one producer's own. A job's id is `<batch>-<hash of its task>`.
"""

FORMAT_VERSION = "1"
SHARED_LANE = "shared"

FORMAT = "stepmill:format"  # string: FORMAT_VERSION
BATCHES = "stepmill:batches"  # sorted set: batch -> when it was last submitted
NAMES = "stepmill:names"  # hash: name -> the batch last submitted under it
IDENTITIES = "stepmill:identities"  # hash: digest of name and settings -> batch
EXPIRY = "stepmill:expiry"  # sorted set: batch -> when to delete it

BATCH = "stepmill:batch:%s"  # hash: settings, name, current submission, budget, spend, jobs in flight
SUBMISSIONS = "stepmill:batch:%s:submissions"  # set
RECORDS = "stepmill:batch:%s:records"  # hash: ended job -> its compact record
FAILED = "stepmill:batch:%s:failed"  # hash: job that ended without an answer -> the kind of failure, or "cancelled"
OPEN = "stepmill:batch:%s:open"  # set: jobs that have a JOB key

SUBMISSION = "stepmill:submission:%s"  # hash: batch, lane, priority, state, counts, why it waits
ROWS = "stepmill:submission:%s:rows"  # list: compressed pages of rows, in input order
TASKS = "stepmill:submission:%s:tasks"  # hash: job -> its row's position, a space, and its task
QUEUE = "stepmill:submission:%s:queue"  # list: jobs to dispatch; one that is taken or has ended is passed over
HOLDS = "stepmill:holds"  # sorted set: submission -> until when its producer needs it
ASLEEP = "stepmill:asleep"  # sorted set: throttled submission -> when to look at it again

JOB = "stepmill:job:%s"  # hash: state, lease token, journal; from dispatch until the job completes
LOG = "stepmill:job:%s:log"  # list: the job's events so far
LEASES = "stepmill:leases"  # sorted set: job -> when it is taken back
PARKED = "stepmill:parked"  # sorted set: job -> when its Retry-After is over

WORKERS = "stepmill:workers"  # hash: worker -> what it says of itself, and until when that holds
CLOCK = "stepmill:clock"  # hash: the last heartbeat, and until when nothing is reaped
LANES = "stepmill:lanes"  # hash: lane with live workers -> their slots, and the smallest one's
# A lane has two tracks, `<lane>` for single jobs and `<lane>/1` for batches: Celery's names for two priorities.
READY = "stepmill:ready:%s"  # sorted set for a track: submissions with queued jobs, the next to serve first
CELERY = "stepmill:celery:%s"  # list for a track: Celery's queue
SENT = "stepmill:sent:%s"  # sorted set for a track: unclaimed job -> the number of its message
PUSHED = "stepmill:pushed"  # hash: track -> messages so far

LIMITS = "stepmill:limits"  # hash: model -> its stated limit
PACE = "stepmill:pace:%s"  # hash for a model, expiring: when its next call may go, and its learned rate

EVENTS = "stepmill:events:%s:%s"  # pub/sub channel: batch, then a job or "batch"


def batch_of(job: str) -> str:
    return job.partition("-")[0]
