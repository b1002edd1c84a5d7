"""Celery on any broker: its task messages, and the outcomes in its events."""
