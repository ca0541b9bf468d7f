"""Calls in both directions over one connection, each checked against a protocol.

An end can reach only the objects that the other offers. An object that is passed in a call is
offered until that call ends, under a random id. So once a turn is over, or its connection is, no
message can reach its handler: the id is the turn's fencing token.
"""

import asyncio
import contextvars
import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar, cast

from pydantic import BaseModel

from agent_runtime.core.errors import TooLarge
from agent_runtime.core.sentences import say
from agent_runtime.machines.remote import MOST_MESSAGE_BYTES
from agent_runtime.machines.remote.faults import Fault
from agent_runtime.machines.remote.interfaces import Codec, Method, method_of, properties_of

T = TypeVar("T")

ROOT = "root"
_CANCEL_SECONDS = 60
_OVER = Fault(kind="Conflict", message="That work is over.", code="fenced")


class _Message(BaseModel):
    type: Literal["call", "cancel", "answer"]
    id: int = 0
    """0 in a call that nobody waits for."""
    to: str = ""
    method: str = ""
    arguments: dict[str, Any] = {}
    value: Any = None
    fault: Fault | None = None
    state: dict[str, Any] = {}


@dataclass
class _Call:
    """One of ours that has not been answered."""

    id: int
    answer: asyncio.Future[_Message] = field(default_factory=asyncio.Future)
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    failure: Exception | None = None
    """What an object that it passed has raised. That ends the call, as it would a local one."""
    passed: dict[str, "_Offered"] = field(default_factory=dict)


@dataclass
class _Offered:
    target: object
    protocol: type
    during: _Call | None = None
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    def state(self) -> dict[str, Any]:
        properties = properties_of(self.protocol).items()
        return {name: codec.dump(getattr(self.target, name)) for name, codec in properties}


class Wire:
    def __init__(
        self,
        send: Callable[[str], Awaitable[None]],
        receive: Callable[[], Awaitable[str | bytes]],
        lost: Callable[[], Exception],
    ) -> None:
        """`lost` makes the error for each call that the end of the connection cuts short."""
        self._send, self._receive, self._lost = send, receive, lost
        self._outgoing: asyncio.Queue[str] = asyncio.Queue()
        self._offered: dict[str, _Offered] = {}
        self._calls: dict[int, _Call] = {}
        self._answering: dict[int, asyncio.Task[Any]] = {}
        self._last_id = 0
        self._ended: asyncio.Future[None] = asyncio.Future()

    def offer(self, name: str, target: object, protocol: type) -> None:
        self._offered[name] = _Offered(target, protocol)

    def withdraw(self, name: str) -> None:
        self._offered.pop(name, None)

    def proxy(self, protocol: Callable[..., T], name: str = ROOT) -> T:
        return cast(T, _Proxy(self, cast(type, protocol), name))

    def hang_up(self) -> None:
        self._ended.cancel()

    async def run(
        self, silence: Callable[[], float], on_end: Callable[[], None] = lambda: None
    ) -> None:
        """Returns after `hang_up`. Raises what broke the connection, such as `TimeoutError` after
        this many seconds of silence. Either way, all that the other end had asked for has ended."""
        pumps = [asyncio.create_task(self._read(silence)), asyncio.create_task(self._write())]
        try:
            await asyncio.wait([*pumps, self._ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.hang_up()
            self._offered.clear()
            on_end()
            for task in (tasks := [*pumps, *self._answering.values()]):
                _cancel_once(task)
            ends = await asyncio.gather(*tasks, return_exceptions=True)
        if error := next((each for each in ends[:2] if isinstance(each, Exception)), None):
            raise error

    def tell(self, to: str, name: str, method: Method, given: dict[str, Any]) -> None:
        arguments = self._written(method, given, None)
        self._post(type="call", to=to, method=name, arguments=arguments)

    async def call(self, to: str, name: str, method: Method, given: dict[str, Any]) -> _Message:
        self._last_id += 1
        call = self._calls[self._last_id] = _Call(self._last_id)
        try:
            arguments = self._written(method, given, call)
            self._post(type="call", id=call.id, to=to, method=name, arguments=arguments)
            await self._wait_for(call)
        finally:
            del self._calls[call.id]
            await self._withdraw_passed(call)
        if call.failure:
            raise call.failure
        if not call.answer.done():
            raise self._lost()
        if fault := call.answer.result().fault:
            raise fault.error()
        return call.answer.result()

    async def _wait_for(self, call: _Call) -> None:
        """If cancelled, it waits until the other end has cleaned up."""
        either: list[asyncio.Future[Any]] = [call.answer, self._ended]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._post(type="cancel", id=call.id)
            waited = asyncio.wait(
                either, timeout=_CANCEL_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if not (await waited)[0]:
                self.hang_up()
            raise

    async def _withdraw_passed(self, call: _Call) -> None:
        tasks = [task for each in call.passed.values() for task in each.tasks]
        for name in call.passed:
            self.withdraw(name)
        for task in tasks:
            _cancel_once(task)
        if tasks:
            await asyncio.wait(tasks)

    def _written(self, method: Method, given: dict[str, Any], call: _Call | None) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for name, value in given.items():
            if isinstance(how := method.parameters[name], Codec):
                written[name] = how.dump(value)
            elif value is None:
                written[name] = None
            else:
                assert call, "only a call that is waited for can be called back"
                token, offered = secrets.token_hex(12), _Offered(value, how, call)
                self._offered[token] = call.passed[token] = offered
                written[name] = [token, offered.state()]
        return written

    def _read_arguments(self, method: Method, written: dict[str, Any]) -> dict[str, Any]:
        given = {}
        for name, data in written.items():
            if isinstance(how := method.parameters[name], Codec):
                given[name] = how.load(data)
            else:
                given[name] = data and _Proxy(self, how, *data)
        return given

    def _post(self, **message: object) -> None:
        if self._ended.done():
            return
        # The standard library's JSON keeps the lone surrogates of a file's odd name.
        if len(text := json.dumps(message)) > MOST_MESSAGE_BYTES:
            # The other end would close the link, and with it every other job's work.
            raise TooLarge(say("machine.too_large_to_send"))
        self._outgoing.put_nowait(text)

    async def _write(self) -> None:
        while True:
            await self._send(await self._outgoing.get())

    async def _read(self, silence: Callable[[], float]) -> None:
        while True:
            async with asyncio.timeout(silence()):
                text = await self._receive()
            message = _Message.model_validate(json.loads(text))
            if message.type == "call":
                self._serve(message)
            elif message.type == "cancel":
                if task := self._answering.get(message.id):
                    # Not before it has begun, or its own cleaning up would never run.
                    asyncio.get_running_loop().call_soon(_cancel_once, task)
            elif (call := self._calls.get(message.id)) and not call.answer.done():
                call.answer.set_result(message)

    def _serve(self, message: _Message) -> None:
        if (offered := self._offered.get(message.to)) is None:
            if message.id:
                self._post(type="answer", id=message.id, fault=_OVER.model_dump(mode="json"))
            return
        method = method_of(offered.protocol, message.method)
        given = self._read_arguments(method, message.arguments)
        # By position, since what implements a protocol may name its parameters otherwise.
        bound = method.signature.bind(None, **given)
        bound.apply_defaults()
        invoke = partial(getattr(offered.target, message.method), *bound.args[1:])
        context = offered.during.context.copy() if offered.during else contextvars.copy_context()
        if method.result is None:
            try:
                context.run(invoke)
            except Exception as error:
                self._failed(offered, error)
            return
        if message.id in self._answering:
            raise ValueError(f"call {message.id} is still being answered")
        task = self._answering[message.id] = asyncio.create_task(invoke(), context=context)
        offered.tasks.add(task)
        task.add_done_callback(partial(self._answer, message.id, offered, method.result))

    def _answer(self, id: int, offered: _Offered, codec: Codec, task: asyncio.Task[Any]) -> None:
        del self._answering[id]
        offered.tasks.discard(task)
        try:
            self._post(type="answer", id=id, value=codec.dump(task.result()), state=offered.state())
        except (Exception, asyncio.CancelledError) as error:
            fault = self._failed(offered, error) if isinstance(error, Exception) else _OVER
            self._post(type="answer", id=id, fault=fault.model_dump(mode="json"))

    def _failed(self, offered: _Offered, error: Exception) -> Fault:
        if self._ended.done():
            return _OVER
        if (call := offered.during) is None:
            return Fault.of(error)
        call.failure = call.failure or error
        self._post(type="cancel", id=call.id)
        return _OVER


def _cancel_once(task: asyncio.Task[Any]) -> None:
    """A second time would disturb its cleaning up."""
    if not task.cancelling():
        task.cancel()


class _Proxy:
    """Stands for an object at the other end."""

    def __init__(
        self, wire: Wire, protocol: type, name: str, state: dict[str, Any] | None = None
    ) -> None:
        self._wire, self._protocol, self._name = wire, protocol, name
        self._adopt(state or {})

    def __getattr__(self, name: str) -> Callable[..., Any]:
        try:
            method = method_of(self._protocol, name)
        except KeyError:
            raise AttributeError(name) from None

        def named(*arguments: object, **keywords: object) -> dict[str, Any]:
            bound = method.signature.bind(None, *arguments, **keywords)
            return dict(list(bound.arguments.items())[1:])

        def tell(*arguments: object, **keywords: object) -> None:
            self._wire.tell(self._name, name, method, named(*arguments, **keywords))

        async def call(*arguments: object, **keywords: object) -> object:
            assert method.result
            answer = await self._wire.call(self._name, name, method, named(*arguments, **keywords))
            self._adopt(answer.state)
            return method.result.load(answer.value)

        return call if method.result else tell

    def _adopt(self, state: dict[str, Any]) -> None:
        for name, data in state.items():
            setattr(self, name, properties_of(self._protocol)[name].load(data))
