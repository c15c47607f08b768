"""The audit in the browser: `board` finds rows, `desk` stores verdicts, `app` answers the page in `static`."""

import logging
import secrets
import threading
import webbrowser
from contextlib import closing
from pathlib import Path

import waitress

from labelclean.errors import LabelcleanError
from labelclean.progress import say
from labelclean.reviewing.app import HOST, create_app
from labelclean.reviewing.desk import Desk
from labelclean.runfolder import RunFolder

__all__ = ["review"]

THREADS = 8  # a browser opens six connections, so a verdict never queues behind thumbnails
MAX_REQUEST_BYTES = 2**22


def review(
    run: str | Path | RunFolder, *, port: int = 0, open_browser: bool = True, source: str | Path | None = None
) -> None:
    """Serve the review page on loopback until interrupted. Port 0 is any free one; `source` is a moved dataset."""
    folder = RunFolder.open(run)
    with folder.lock():
        images, desk, token = folder.source(source), Desk(folder), secrets.token_urlsafe(16)
        app = create_app(desk, images, token)
        try:
            server = waitress.create_server(
                app, host=HOST, port=port, threads=THREADS, max_request_body_size=MAX_REQUEST_BYTES
            )
        except OSError as error:
            raise LabelcleanError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        url = f"http://{HOST}:{server.effective_port}/{token}/"
        with desk.syncing(), closing(server):
            say(f"Review at {url}\nEach verdict is saved as you give it. Press Ctrl-C to stop.")
            if open_browser:
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()  # some browsers block
            server.run()  # returns on Ctrl-C
    progress = desk.status()
    say(f"{progress['reviewed']:,} of {progress['suspects']:,} suspects are reviewed, in {folder.manifest_path}.")
