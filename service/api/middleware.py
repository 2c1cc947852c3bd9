"""What happens to every request before it is routed."""

import re
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# For every body but an upload's, whose route raises the limit once it has checked the key.
MAX_JSON_BYTES = 32 * 2**20
BODY_LIMIT = "loadlens.body_limit"


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        if b"%" in scope["raw_path"]:
            # Ids may hold a slash. It stays escaped while routing, and `Name` unescapes it afterwards.
            scope["path"] = unquote(re.sub("%(2[fF5])", r"%25\1", scope["raw_path"].decode("latin-1")))
        received = 0

        async def bounded() -> Message:
            nonlocal received
            limit = scope.get(BODY_LIMIT, MAX_JSON_BYTES)
            if int(dict(scope["headers"]).get(b"content-length", 0)) <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise HTTPException(413, f"This call takes a body of up to {limit // 2**20} MiB.")

        await self.app(scope, bounded, send)
