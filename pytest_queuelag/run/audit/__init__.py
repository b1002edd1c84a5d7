"""`queuelag.audit`: puts a consumer through the scenarios that it meets in production."""
