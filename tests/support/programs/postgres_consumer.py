"""Stores each message of the in-memory broker in PostgreSQL, which it finds by the PG variables."""

import psycopg
from memory_consumer import consume


def storing():
    database = psycopg.connect(autocommit=True)
    return lambda body: database.execute("INSERT INTO orders (id) VALUES (%s) ON CONFLICT DO NOTHING", [int(body)])


consume(storing, (OSError, psycopg.OperationalError))
