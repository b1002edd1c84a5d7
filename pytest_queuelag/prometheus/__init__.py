"""Metrics of a live run, the alert rules that come with them, and checks of anyone's rules against a recording."""

from pathlib import Path

ALERT_RULES = Path(__file__).with_name("alerts.yml")
