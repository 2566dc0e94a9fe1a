"""The messages that check a script, prepare it and call it. Only a client of `serve` can hold a prepared script."""

import msgspec

from sandpool.model.errors import SandpoolError
from sandpool.service import requests
from sandpool.sessions.prepared import Prepared
from sandpool.wire.client import Client
from sandpool.wire.client_tools import NO_TOOLS, ClientTools
from sandpool.wire.messages import RunMessage, ScriptMessage, check_utf8


class _OutsideSessions(ScriptMessage, frozen=True):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.operation.language is None:
            raise ValueError("`operation` is missing the field `language`")


class CheckMessage(_OutsideSessions, frozen=True):
    def request(self) -> requests.Request:
        try:
            return requests.Check(self._job())
        except SandpoolError as error:
            return requests.Refused(self.op, error.failure)


class PrepareMessage(_OutsideSessions, frozen=True):
    entry: str | None = None

    def request_for(self, client: Client) -> requests.Request:
        toolbox = client.toolbox(self.id, self.tools_to_keep(client))
        return requests.Prepare(self._job(client), Prepared(), self.entry, toolbox)

    def tools_to_keep(self, client: Client) -> ClientTools:
        return NO_TOOLS.replaced(self.tools, self.functions)


class CallMessage(RunMessage, frozen=True):
    script_id: str
    arguments: tuple[msgspec.Raw, ...] = ()  # Each is kept as it came, so that every digit reaches the script.

    def request_for(self, client: Client) -> requests.Request:
        script, tools = client.handles.script(self.script_id)
        check_utf8(given := script.encoded(self.arguments), "arguments")
        return requests.Call(script, given, client.toolbox(self.id, tools), self.id, on_output=self._on_output(client))
