"""The wire of the loopback Discord: HTTP with faults and rate limits, and a resumable gateway."""

import asyncio
import contextlib
import json
import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.support.discord_rest import Call, answer
from tests.support.discord_world import Refused, World

MESSAGE_CONTENT = 1 << 15


@dataclass
class Fault:
    method: str
    path: re.Pattern
    status: int | None
    """None never answers."""
    times: int
    succeeds: bool
    containing: str
    code: int
    hits: int = 0

    def strikes(self, call):
        if self.hits >= self.times or call.method != self.method:
            return False
        text = json.dumps(call.body, ensure_ascii=False)
        return bool(self.path.fullmatch(call.path)) and self.containing in text


@dataclass
class Session:
    id: str
    events: list = field(default_factory=list)
    more: asyncio.Event = field(default_factory=asyncio.Event)


class Server:
    """Serves on a thread of its own, so that blocking tests can drive it."""

    def __init__(self, *, rate_limits=False):
        self.token = "loopback.discord.token"
        self.message_content = True
        """Whether the privileged intent is switched on."""
        self.intents = 0
        self.rate_limits = rate_limits
        """50 requests a second, and 5 sends or edits in 5 seconds for each channel."""
        self.answer_within = 3.0
        self.calls, self.faults, self.commands, self.interactions = [], [], [], {}
        self.identifies = self.resumes = 0
        self.changed = threading.Condition()
        self._session = self._socket = None
        self._windows = defaultdict(deque)
        self._loop = asyncio.new_event_loop()
        self.world = World(self._emit)

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def connected(self):
        return self._socket is not None and self._session is not None

    def drop_gateway(self, *, resumable=True):
        """Events from now on are replayed to a resume, or lost if the session is not resumable."""
        with self.changed:
            socket, self._socket = self._socket, None
            if not resumable:
                self._session = None
        if socket is not None:
            self._run(socket.close(code=4000))

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        app = web.Application(client_max_size=25 * 2**20)
        app.router.add_get("/gateway", self._gateway)
        app.router.add_get("/files/{id}", self._file)
        app.router.add_route("*", "/api/v10{path:.*}", self._rest)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        origin = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.api, self.gateway = f"http://{origin}/api/v10", f"ws://{origin}/gateway"
        self.world.cdn = f"http://{origin}/files"

    async def _stop(self):
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _file(self, request):
        data = self.world.files.get(request.match_info["id"])
        return web.Response(status=404) if data is None else web.Response(body=data)

    async def _rest(self, request):
        body, files = await _read(request)
        call = Call(request.method, request.match_info["path"], body, files, dict(request.query))
        with self.changed:
            self.calls.append(call)
            call.status, payload, headers = self._respond(call, request.headers)
            self.changed.notify_all()
        if call.status is None:
            await asyncio.Event().wait()
        if payload is None:
            return web.Response(status=204, headers=headers)
        # discord.py reads JSON only under exactly this content type, and a 429 only with a Via.
        headers |= {"Content-Type": "application/json", "Via": "1.1 loopback"}
        return web.Response(status=call.status, body=payload.encode(), headers=headers)

    def _respond(self, call, request_headers):
        by_token = not call.path.startswith(("/interactions/", "/webhooks/"))
        if by_token and request_headers.get("Authorization") != f"Bot {self.token}":
            return 401, json.dumps({"code": 0, "message": "401: Unauthorized"}), {}
        pause, headers = self._limit(call) if self.rate_limits and by_token else (0, {})
        if pause:
            return 429, json.dumps({"retry_after": pause, "global": not headers}), headers
        fault = next((each for each in self.faults if each.strikes(call)), None)
        status, payload = 200, None
        if fault is None or fault.succeeds:
            try:
                payload = answer(self, call)
            except Refused as refused:
                status, payload = refused.status, {"code": refused.code, "message": str(refused)}
        if fault:
            fault.hits += 1
            status = fault.status
            payload = {"code": fault.code, "message": "Injected", "retry_after": 0.05}
        return status, None if payload is None else json.dumps(payload), headers

    def _limit(self, call):
        if pause := self._spend("global", 50, 1)[0]:
            return pause, {}
        channel = re.fullmatch(r"/channels/(\d+)/messages(/\d+)?", call.path)
        if call.method == "GET" or not channel:
            return 0, {}
        pause, left, reset = self._spend((call.method, channel[1]), 5, 5)
        names = ("Bucket", "Limit", "Remaining", "Reset-After")
        values = (call.method, 5, left, reset)
        return pause, {f"X-RateLimit-{k}": str(v) for k, v in zip(names, values, strict=True)}

    def _spend(self, bucket, limit, seconds):
        """The pause that is owed, the requests left, and the seconds until the window ends."""
        window, now = self._windows[bucket], time.monotonic()
        if window and now - window[0] >= seconds:
            window.clear()
        full = len(window) >= limit
        if not full:
            window.append(now)
        reset = window[0] + seconds - now
        return reset if full else 0, limit - len(window), reset

    def _emit(self, name, data):
        if session := self._session:
            event = {"op": 0, "t": name, "s": len(session.events) + 1, "d": data}
            session.events.append(json.dumps(event))
            self._loop.call_soon_threadsafe(session.more.set)

    async def _gateway(self, request):
        socket = web.WebSocketResponse(timeout=0.2)
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        feed = None
        try:
            async for frame in socket:
                packet = json.loads(frame.data) if frame.type is WSMsgType.TEXT else {"op": None}
                if packet["op"] == 1:
                    await socket.send_json({"op": 11})
                elif packet["op"] in (2, 6):
                    feed = await self._begin(socket, packet["d"], resume=packet["op"] == 6)
        finally:
            if feed:
                feed.cancel()
            with self.changed:
                if self._socket is socket:
                    self._socket = None
                self.changed.notify_all()
        return socket

    async def _begin(self, socket, hello, *, resume):
        if hello["token"] != self.token:
            await socket.close(code=4004)
        elif hello.get("intents", 0) & MESSAGE_CONTENT and not self.message_content:
            await socket.close(code=4014)
        elif resume and (self._session is None or self._session.id != hello["session_id"]):
            await socket.send_json({"op": 9, "d": False})
        else:
            with self.changed:
                self.intents = hello.get("intents", self.intents)
                self._resume() if resume else self._identify()
                self._socket = socket
                self.changed.notify_all()
                return asyncio.create_task(self._feed(socket, self._session, hello.get("seq", 0)))
        return None

    def _resume(self):
        self.resumes += 1
        self._emit("RESUMED", {})

    def _identify(self):
        world = self.world
        self.identifies += 1
        self._session = Session(world.new_id())
        ready = {
            "user": world.members[world.bot]["user"],
            "guilds": [{"id": world.guild_id, "unavailable": True}],
            "session_id": self._session.id,
            "resume_gateway_url": self.gateway,
            "application": {"id": world.bot, "flags": 0},
        }
        self._emit("READY", ready)
        self._emit("GUILD_CREATE", world.guild())

    async def _feed(self, socket, session, seen):
        with contextlib.suppress(ConnectionError):
            while self._socket is socket:
                if seen < len(session.events):
                    await socket.send_str(session.events[seen])
                    seen += 1
                else:
                    await session.more.wait()
                    session.more.clear()


async def _read(request):
    if not request.content_type.startswith("multipart/"):
        return (await request.json() if request.can_read_body else {}), []
    body, files = {}, []
    async for part in await request.multipart():
        if part.name == "payload_json":
            body = json.loads(await part.text())
        else:
            files.append((part.filename, bytes(await part.read())))
    return body, files
