import secrets
from pathlib import Path

SECRET_KEY = secrets.token_hex()  # nothing here is signed
ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
ROOT_URLCONF = "shop.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path(__file__).parent / "shop.sqlite3"}}

INSTALLED_APPS = ["robin.integrations.django", "shop"]
ROBIN = {"transactional_push": True}
