"""The outcomes of Celery's tasks, from its workers' events. Each broker supplies a Transport."""
