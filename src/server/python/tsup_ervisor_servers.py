"""Makes uvicorn and gunicorn say when they accept connections, and stop without dropping one. See core/server-settings.ts."""

import json
import os
import socket
import sys
import threading
import time

SETTINGS = json.loads(os.environ.get("TSUP_ERVISOR_SERVER", "{}"))
SHARED = {entry["inode"]: entry for entry in SETTINGS.get("sockets", [])}
NOTIFY_SOCKET = "\0" + os.environ.get("NOTIFY_SOCKET", "@")[1:]
FIRST_LISTEN_FD = 3
# A client that is using its connection sends the next request within this time.
IDLE_SECONDS = 1
# One that has sent no request yet would not try again on another connection.
FIRST_REQUEST_SECONDS = 5
MOST_DRAIN_SECONDS = 15
LOOK_EVERY_SECONDS = 0.01


def entry_of(fd):
    try:
        return SHARED.get(os.fstat(fd).st_ino)
    except OSError:
        return None


def inherited_fds():
    return [fd for fd in range(FIRST_LISTEN_FD, FIRST_LISTEN_FD + len(SHARED)) if entry_of(fd)]


def is_shared(sockets):
    return any(entry_of(one.fileno()) for one in sockets or [])


def notify(notice):
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(notice, socket.MSG_DONTWAIT, NOTIFY_SOCKET)
    except OSError:
        # No supervisor is there. The next one sees for itself that connections are accepted.
        pass


def sockets_for_checks():
    """They belong to this instance alone, so a check on one of them cannot be answered by another."""
    for host in filter(None, (entry["privateHost"] for entry in SHARED.values())):
        private = socket.socket()
        private.bind((host, 0))
        yield private


def adapt_gunicorn_arbiter(module):
    start, create_sockets = module.Arbiter.start, module.sock.create_sockets

    def start_on_shared(self):
        # Below a wrapper script, LISTEN_PID names that script.
        if inherited_fds() and not self.master_pid:
            os.environ["LISTEN_PID"] = str(os.getpid())
        start(self)

    def create_with_private(conf, log, fds=None):
        if not any(map(entry_of, fds or [])):
            return create_sockets(conf, log, fds)
        # It fails on a descriptor that both LISTEN_FDS and `--bind fd://` give.
        others = [fd for fd in fds if fd not in conf.address]
        return create_sockets(conf, log, others + [private.detach() for private in sockets_for_checks()])

    module.Arbiter.start, module.sock.create_sockets = start_on_shared, create_with_private


def adapt_gunicorn_workers_base(module):
    load_wsgi = module.Worker.load_wsgi

    def load_and_notify(self):
        load_wsgi(self)
        # gunicorn's own READY=1 comes before any app is loaded. uvicorn has yet to run the app's start-up.
        if is_shared(self.sockets) and not any("Uvicorn" in kind.__name__ for kind in type(self).__mro__):
            notify(b"X_ACCEPTING=1")

    module.Worker.load_wsgi = load_and_notify


def adapt_gunicorn_workers_gthread(module):
    handle_exit = module.ThreadWorker.handle_exit

    def drain(self, *args):
        try:
            # Each answer from now on closes its connection, and gunicorn closes the idle ones after `--keep-alive`.
            self.max_keepalived = 0
            if hasattr(self, "set_accept_enabled"):
                self.worker_connections = 0
            else:
                for listener in self.sockets:
                    self.poller.unregister(listener)
            while True:
                time.sleep(LOOK_EVERY_SECONDS)
                if self.nr_conns <= 0:
                    break
        except KeyError:
            # It had not begun to accept.
            pass
        finally:
            handle_exit(self, *args)

    def drain_and_exit(self, *args):
        if not is_shared(self.sockets):
            handle_exit(self, *args)
        elif not hasattr(self, "drainer"):
            self.drainer = threading.Thread(target=drain, args=(self, *args), daemon=True)
            self.drainer.start()

    module.ThreadWorker.handle_exit = drain_and_exit


def adapt_uvicorn_server(module):
    startup, shutdown = module.Server.startup, module.Server.shutdown

    async def startup_on_shared(self, sockets=None):
        if sockets is None and self.config.fd in inherited_fds():
            sockets = [socket.socket(fileno=fd) for fd in inherited_fds()]
        self.is_shared = is_shared(sockets)
        if self.is_shared and "gunicorn.arbiter" not in sys.modules:
            sockets = [*sockets, *sockets_for_checks()]
        await startup(self, sockets=sockets)
        if self.is_shared and self.started:
            notify(b"X_ACCEPTING=1")

    async def drain_and_shutdown(self, sockets=None):
        if self.is_shared and self.started:
            await drain_uvicorn(self)
        await shutdown(self, sockets=sockets)

    module.Server.startup, module.Server.shutdown = startup_on_shared, drain_and_shutdown


async def drain_uvicorn(server):
    """uvicorn itself closes connections without telling the client, which may be sending its next request."""
    import asyncio

    loop = asyncio.get_running_loop()
    # asyncio fails a connection that it has accepted but not yet set up when its server closes.
    for listener in (one for part in server.servers if isinstance(part, asyncio.Server) for one in part.sockets):
        loop.remove_reader(listener.fileno())
    await asyncio.sleep(LOOK_EVERY_SECONDS)
    for part in server.servers:
        part.close()
    notify(b"X_ACCEPTING=0")

    began, busy_at = time.monotonic(), {}
    # After this, uvicorn's own way waits for the requests that are left, and closes WebSockets.
    most_seconds = min(MOST_DRAIN_SECONDS, (SETTINGS["stopTimeoutMs"] or float("inf")) / 1000 / 4)
    while not server.force_exit:
        await asyncio.sleep(LOOK_EVERY_SECONDS)
        now, is_over = time.monotonic(), True
        # A WebSocket has no cycle.
        for connection in [one for one in server.server_state.connections if hasattr(one, "cycle")]:
            cycle = connection.cycle
            if connection not in busy_at:
                connection.app = closing_each_answer(connection.app)
            if connection not in busy_at or (cycle and not cycle.response_complete):
                busy_at[connection] = now
            is_over &= now - busy_at[connection] >= (IDLE_SECONDS if cycle else FIRST_REQUEST_SECONDS)
        if is_over or now - began >= most_seconds:
            return


def closing_each_answer(app):
    async def closing(scope, receive, send):
        async def send_closing(message):
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", []), (b"connection", b"close")]}
            await send(message)

        await app(scope, receive, send_closing)

    return closing
