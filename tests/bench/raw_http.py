"""Just enough HTTP. A client library would take more of the two cores than the gateway."""

import asyncio
import json


class Connection:
    async def open(self, settings):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", settings.port)
        self.headers = f"Host: bench\r\nAuthorization: Bearer {settings.token}\r\n"
        return self

    def send(self, line, body=""):
        head = f"{line} HTTP/1.1\r\n{self.headers}Content-Length: {len(body)}\r\n\r\n"
        self.writer.write((head + body).encode())

    async def call(self, line, body=""):
        self.send(line, body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        size = int(head.split(b"content-length: ")[1].split(b"\r")[0])
        return json.loads(await self.reader.readexactly(size))
