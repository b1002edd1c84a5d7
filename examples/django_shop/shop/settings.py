"""The database's address and login come from libpq's own variables: PGHOST, PGPORT, PGUSER and PGPASSWORD."""

import os

INSTALLED_APPS = ["shop"]
ROOT_URLCONF = "shop.urls"
ALLOWED_HOSTS = ["127.0.0.1"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ.get("PGDATABASE", "shop"),
        "CONN_MAX_AGE": 600,
        "OPTIONS": {"sslmode": "disable"},  # so that queuelag.proxy() can name the queries
    }
}
CELERY_TASK_DEFAULT_QUEUE = "invoices"
CELERY_TASK_ACKS_LATE = True
