"""A shop that takes orders over HTTP, and writes their receipts in jobs.

python manage.py migrate && python manage.py runserver
robin dev
curl -d item=tea -d cents=450 localhost:8000/orders/
"""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
    execute_from_command_line(sys.argv)
