"""The built frontend, and the one page that loads it."""

import functools
import gzip
import hashlib
import json
from collections.abc import Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

from werkzeug import Response
from werkzeug.exceptions import NotFound

from robin.web.request import Request

ASSETS = Path(__file__).parent / "static"
"""The folder to copy to a CDN."""

_KINDS = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".txt": "text/plain"}
# Read at import: a deploy may replace the files under a process that is still running.
_FILES = {path.name: path.read_bytes() for path in sorted(ASSETS.iterdir()) if path.suffix in _KINDS}
_VERSION = hashlib.sha256(b"".join(_FILES.values())).hexdigest()[:12]

DENIED = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Not allowed</title>
<main><h1>Not allowed</h1><p>You may not see this dashboard. Sign in as someone who may, and try again.</p></main>
</html>
"""


def page(request: Request, assets_path: str | None, session: Mapping[str, object], status: int = 200) -> Response:
    assets = escape(assets_path or f"assets/{_VERSION}/")
    base = escape("/".join(["", *filter(None, quote(request.script_root).split("/")), ""]))
    return Response(
        f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="robots" content="noindex">
<base href="{base}">
<title>Robin</title>
<link rel="icon" href="{assets}icon.svg">
<link rel="stylesheet" href="{assets}main.css">
<script type="module" src="{assets}main.js"></script>
<body data-session="{escape(json.dumps(session))}"><noscript>The dashboard needs JavaScript.</noscript></body>
</html>
""",
        status,
        mimetype="text/html",
    )


def serve(request: Request, version: str, name: str) -> Response:
    """During a deploy, a page may ask for another version's files. It gets these, and is not to keep them."""
    if name not in _FILES:
        raise NotFound("There is no such file.")
    zipped = request.accept_encodings["gzip"] > 0
    response = Response(_zipped(name) if zipped else _FILES[name], mimetype=_KINDS[Path(name).suffix])
    response.headers.update({"Vary": "Accept-Encoding"} | ({"Content-Encoding": "gzip"} if zipped else {}))
    if version == _VERSION:
        response.headers["Cache-Control"] = "private, max-age=31536000, immutable"
    return response


@functools.cache
def _zipped(name: str) -> bytes:
    return gzip.compress(_FILES[name], mtime=0)
