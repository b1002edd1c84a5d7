"""Redis, through redis-py: streams, lists, and the queues of Celery, Sidekiq and BullMQ."""
