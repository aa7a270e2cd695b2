"""Serve one profile with snakeviz, on loopback."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import webbrowser
from pathlib import Path

import snakeviz.main
import tornado.httpserver
import tornado.netutil
import tornado.web

from loadprof.messages import say

_ADDRESS = "127.0.0.1"
_TEXT_BROWSERS = ("www-browser", "links", "elinks", "lynx", "w3m")


def serve(profile: Path) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_serve(profile))


async def _serve(profile: Path) -> None:
    class OneProfile(snakeviz.main.VizHandler):  # type: ignore[misc]
        """snakeviz's own would list any folder of this user's, to everyone on a shared machine."""

        def get(self) -> None:
            super().get(str(profile))

    settings = {**snakeviz.main.settings, "debug": False}
    sockets = tornado.netutil.bind_sockets(0, _ADDRESS)
    application = tornado.web.Application([(r"/|/snakeviz/.*", OneProfile)], log_function=lambda _: None, **settings)
    tornado.httpserver.HTTPServer(application).add_sockets(sockets)
    port = sockets[0].getsockname()[1]
    url = f"http://{_ADDRESS}:{port}/snakeviz/{profile.name}"
    say(f"snakeviz is at {url} until Ctrl-C.")
    threading.Thread(target=_open, args=[url, port], daemon=True).start()
    await asyncio.Event().wait()


def _open(url: str, port: int) -> None:
    with contextlib.suppress(webbrowser.Error):
        browser = webbrowser.get()
        if getattr(browser, "name", "") not in _TEXT_BROWSERS and browser.open(url):
            return
    say(f"there is no browser here. From your own machine, first: ssh -L {port}:{_ADDRESS}:{port} HOST")
