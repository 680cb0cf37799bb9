"""The Celery worker: `stepmill worker`, or `celery -A stepmill_worker worker`."""
