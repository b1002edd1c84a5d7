"""Import this in a locustfile to give the `locust` command its queuelag options and checks."""

from . import locust_plugin as locust_plugin
