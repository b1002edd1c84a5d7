"""The front for the `locust` command. Importing it adds the options and hooks, and lets locust patch the process."""

from . import hooks as hooks
from .users import KafkaUser as KafkaUser
from .users import QueueUser as QueueUser
from .users import RabbitMQUser as RabbitMQUser
