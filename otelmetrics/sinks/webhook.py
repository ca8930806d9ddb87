"""Posts JSON to one URL, which is a secret."""

import asyncio
import logging
import re
from html import escape

from msgspec import json

from otelmetrics.config.security import may_use_proxy
from otelmetrics.sinks.delivery import SetAside, deliver

TIMEOUT_SECONDS = 10
LONGEST_RETRY_AFTER = 300
_WORTH_RETRYING = (408, 425, 429)
# Chat servers make a mention or a link of bare text too: @channel, #room, a URL, a host name, [text](target).
_JOINTS = re.compile(r"(?<=[@#])|(?<=:)(?=\S)|(?<=\.)(?=[^\W\d])|(?<=\])(?=\()")


def slack_message(text: str) -> bytes:
    inert = escape(_JOINTS.sub("\N{ZERO WIDTH SPACE}", text), quote=False)
    return json.encode({"text": inert, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})


class Webhook:
    def __init__(self, url: str, set_aside: SetAside) -> None:
        import httpx

        for name in ("httpx", "httpcore"):  # they log each URL
            logging.getLogger(name).setLevel(logging.WARNING)
        self._url = url
        self._set_aside = set_aside
        self._client = httpx.AsyncClient(timeout=None, trust_env=may_use_proxy(url))

    async def post(self, key: str, body: bytes) -> None:
        """Returns once the receiver has taken the body, or has refused it for good."""
        status = await deliver("webhook", lambda: self._attempt(key, body))
        if status >= 300:
            self._set_aside("webhook", f"alert {key}", f"HTTP {status}", body)

    async def close(self) -> None:
        await self._client.aclose()

    async def _attempt(self, key: str, body: bytes) -> int:
        headers = {"Content-Type": "application/json", "Idempotency-Key": key}
        request = self._client.stream("POST", self._url, content=body, headers=headers)
        async with asyncio.timeout(TIMEOUT_SECONDS), request as response:  # its body may be endless, and is not read
            status, pause = response.status_code, response.headers.get("Retry-After", "")
        if status < 500 and status not in _WORTH_RETRYING:
            return status
        if pause.isdecimal():
            await asyncio.sleep(min(int(pause), LONGEST_RETRY_AFTER))
        raise ConnectionError(f"HTTP {status}")
