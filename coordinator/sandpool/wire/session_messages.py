"""The messages that make, save and end sessions. Only a client of `serve` can send them, since it holds the ids."""

from sandpool.service import requests
from sandpool.wire.client import Client
from sandpool.wire.client_tools import NO_TOOLS, ClientTools, WireTools
from sandpool.wire.messages import Message, WireFile, WireLimits, files_by_name, limits_from


class _Opening(Message, kw_only=True, frozen=True):
    """What a new session takes from its client."""

    files: tuple[WireFile, ...] = ()
    limits: WireLimits | None = None
    tenant: str | None = None
    tools: WireTools = ()
    functions: WireTools = ()

    def tools_to_keep(self, client: Client) -> ClientTools:
        return NO_TOOLS.replaced(self.tools, self.functions)


class OpenMessage(_Opening, frozen=True):
    language: str

    def request_for(self, client: Client) -> requests.Request:
        return requests.Open(self.language, files_by_name(self.files), limits_from(self.limits), self.tenant)


class RestoreMessage(_Opening, frozen=True):
    dump: bytes

    def request_for(self, client: Client) -> requests.Request:
        return requests.Restore(self.dump, files_by_name(self.files), limits_from(self.limits), self.tenant)


class ForkMessage(Message, frozen=True):
    session_id: str

    def request_for(self, client: Client) -> requests.Request:
        return requests.Fork(client.handles.session(self.session_id)[0])

    def tools_to_keep(self, client: Client) -> ClientTools:
        return client.handles.session(self.session_id)[1]


class DumpMessage(Message, frozen=True):
    session_id: str

    def request_for(self, client: Client) -> requests.Request:
        return requests.Dump(client.handles.session(self.session_id)[0])


class ReleaseMessage(Message, frozen=True):
    target: str

    def request_for(self, client: Client) -> requests.Request:
        """Takes the target from the client's handles, where it must be, so that no later request can use it."""
        return requests.Release(client.handles.take(self.target).held)
