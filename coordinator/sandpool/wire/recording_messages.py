"""The messages that run a job again: `replay`, and `resume` for a suspended job or cell."""

from typing import Any

import msgspec

from sandpool.model.errors import invalid
from sandpool.model.tools import Toolbox
from sandpool.service import requests
from sandpool.wire.client import Client
from sandpool.wire.client_tools import NO_TOOLS, WireTools
from sandpool.wire.messages import JobMessage, files_by_name, limits_from
from sandpool.wire.tool_messages import answers_from


class _RunAgain(JobMessage, frozen=True):
    def _rerun(self, client: Client, recording: bytes, answers: Any, toolbox: Toolbox | None) -> requests.Rerun:
        files, limits, on_output = files_by_name(self.files), limits_from(self.limits), self._on_output(client)
        return requests.Rerun(recording, answers, toolbox, files, limits, self.persist, self.id, self.tenant, on_output)


class ReplayMessage(_RunAgain, frozen=True):
    recording: bytes

    def request_for(self, client: Client) -> requests.Request:
        return self._rerun(client, self.recording, None, None)


class ResumeMessage(_RunAgain, frozen=True):
    answers: msgspec.Raw
    recording: bytes | None = None
    session_id: str | None = None
    tools: WireTools | None = None
    functions: WireTools | None = None

    def request_for(self, client: Client) -> requests.Request:
        answers, limits = answers_from(self.answers), limits_from(self.limits)
        if self.recording is not None and self.session_id is None:
            toolbox = client.toolbox(self.id, NO_TOOLS.replaced(self.tools, self.functions))
            return self._rerun(client, self.recording, answers, toolbox)
        if self.recording is not None or self.session_id is None:
            raise invalid("resume takes exactly one of recording, for a job, and sessionId, for a cell")
        if self.files:
            raise invalid("a suspended cell still has its files, so resume takes files only with a recording")
        session, tools = client.handles.session(self.session_id)
        session.check_tenant(self.tenant)
        toolbox = client.toolbox(self.id, tools.replaced(self.tools, self.functions))
        return requests.ResumeCell(session, answers, toolbox, limits, self.persist, self.id, self._on_output(client))
