"""A Django shop. Its API takes an order with a 202, and a Celery worker writes the invoice."""

from .celery import app as app
