"""`publish=` with the objects of Django and pytest-django, in a pytest process of their own."""

from pathlib import Path

SETTINGS = """
    SECRET_KEY, ROOT_URLCONF, STATIC_URL, ALLOWED_HOSTS = "x", "shop_urls", "/static/", ["*"]
    INSTALLED_APPS = ["django.contrib.contenttypes"]
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "TEST": {"NAME": "test_db"}}}
"""
URLS = """
    from django.contrib.contenttypes.models import ContentType
    from django.http import HttpResponse
    from django.urls import path

    def order(request, n):
        ContentType.objects.get(model="order")
        return HttpResponse(status=500 if n == 3 else 202)

    urlpatterns = [path("<int:n>", order)]
"""
SUITE = """
    import threading

    import httpx
    import pytest
    from django.contrib.contenttypes.models import ContentType
    from django.db.backends.signals import connection_created
    from pytest_queuelag import UsageError, steady

    @pytest.fixture
    def run(queuelag, memory_broker):
        queue = memory_broker.queue("orders")
        return lambda publish: queuelag.run(queue, steady(50, "0.1s"), publish=publish, drain=0).counts

    @pytest.mark.django_db(transaction=True)
    def test_clients(run, client, async_client, live_server):
        opened, http = [], httpx.AsyncClient(base_url=live_server.url)
        note = lambda connection, **_: opened.append((threading.current_thread().name, connection))
        connection_created.connect(note)
        ContentType.objects.create(app_label="shop", model="order")
        for each in (client, async_client, http):
            counts = run(lambda message: each.post(f"/{message.id}"))
            assert (counts.confirmed, counts.unknown) == (4, 1)
        ours = [connection for thread, connection in opened if "process_request" not in thread]
        assert len(ours) >= 2
        assert not any(connection.connection for connection in ours)

    @pytest.mark.django_db
    def test_in_a_transaction(run):
        with pytest.raises(UsageError, match="transaction=True"):
            run(lambda message: ContentType.objects.create(app_label="shop", model="leak"))
        assert not ContentType.objects.filter(model="leak")

    def test_blocked(run):
        with pytest.raises(UsageError, match="Database access not allowed"):
            run(lambda message: ContentType.objects.count())
"""


def test_publish_may_use_djangos_clients_and_its_database(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support/memory_broker"))
    pytester.makepyfile(shop_settings=SETTINGS, shop_urls=URLS, test_shop=SUITE)
    pytester.runpytest_subprocess("--ds=shop_settings", timeout=180).assert_outcomes(passed=3)
