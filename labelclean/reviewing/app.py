"""The review page's routes, and the guard that keeps everyone else from them."""

import mimetypes
from secrets import compare_digest
from typing import Any

from flask import Blueprint, Flask, Response, abort, current_app, request
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException

from labelclean.errors import LabelcleanError
from labelclean.reporting.pictures import thumbnail
from labelclean.reviewing.board import PAGE, Query
from labelclean.reviewing.desk import Desk, Verdict
from labelclean.sources import Source

HOST = "127.0.0.1"
SIZES = {"small": 320, "large": 1280}
MAX_SAMPLE = 1000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}

# The Windows registry often says text/plain, which browsers refuse to run.
mimetypes.add_type("text/javascript", ".js")


class Verdicts(BaseModel):
    edits: list[Verdict] = Field(max_length=PAGE)


class NewSample(BaseModel):
    size: int = Field(ge=1, le=MAX_SAMPLE)


def create_app(desk: Desk, source: Source, token: str) -> Flask:
    """An app that answers only under /token/. A cookie would not do: browsers send it to every port of a host."""
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # against a foreign name that resolves to loopback
    app.register_blueprint(_routes(desk, source), url_prefix=f"/{token}")

    @app.before_request
    def guard() -> None:
        if not compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that `labelclean review` printed. It is new at every start.")
        own_origin = request.origin in (None, request.host_url.rstrip("/"))
        own_page = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        # A link to the page may be followed from anywhere, such as a notebook.
        if not own_origin or not (own_page or request.endpoint == "review.index"):
            abort(403, "The review server answers only its own page.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def plain(message: object, status: int | None) -> Response:
        return Response(str(message), status, mimetype="text/plain")

    app.register_error_handler(HTTPException, lambda error: plain(error.description, error.code))
    app.register_error_handler(ValidationError, lambda error: plain(error, 400))
    app.register_error_handler(LabelcleanError, lambda error: plain(error, 400))
    app.register_error_handler(OSError, lambda error: plain(f"The disk reports: {error.strerror or error}.", 500))
    return app


def _routes(desk: Desk, source: Source) -> Blueprint:
    routes, board = Blueprint("review", __name__), desk.board

    def known(row: int) -> int:
        return row if 0 <= row < len(board) else abort(404, f"This run has no row {row}.")

    @routes.get("/")
    def index() -> Response:
        return current_app.send_static_file("index.html")

    @routes.get("/image/<int:row>/<any(small, large):size>")
    def image(row: int, size: str) -> Response:
        [original] = source.read([known(row)])
        data = thumbnail(original, board.digest(row), SIZES[size])
        if data is None:
            abort(404, "The image is unreadable, or has changed since the run.")
        return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})

    @routes.get("/api/run")
    def run() -> dict[str, Any]:
        return board.choices() | {"name": desk.info.get("name", "")}

    @routes.get("/api/status")
    def status() -> dict[str, Any]:
        return desk.status()

    @routes.get("/api/page")
    def page() -> dict[str, Any]:
        return board.page(Query.model_validate(request.args.to_dict()))

    @routes.get("/api/rows")
    def rows() -> list[dict[str, Any]]:
        return board.describe([known(row) for row in request.args.getlist("row", int)])

    @routes.get("/api/rows/<int:row>/evidence")
    def evidence(row: int) -> dict[str, Any]:
        return board.evidence(known(row), request.args.getlist("label"))

    @routes.post("/api/verdicts")
    def verdicts() -> dict[str, Any]:
        edits = Verdicts.model_validate(request.get_json()).edits
        for edit in edits:
            known(edit.row)
        return desk.decide(edits)

    @routes.route("/api/spot", methods=["GET", "POST"])
    def spot() -> dict[str, Any]:
        return desk.spot_check(NewSample.model_validate(request.get_json()).size if request.method == "POST" else None)

    return routes
