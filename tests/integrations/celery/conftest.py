import pytest

from robin.integrations.celery import Celery, apps


@pytest.fixture(autouse=True)
def _no_current_app(monkeypatch):
    monkeypatch.setattr(apps, "current_apps", [])
    monkeypatch.setattr(apps, "shared_tasks", [])
    for name in ("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND", "DJANGO_SETTINGS_MODULE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def celery_app(redis_server):
    return Celery("shop", broker=redis_server.url, backend=redis_server.url)
