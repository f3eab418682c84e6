"""Reads request bodies.

FastAPI's body parameters cannot do this: they have no gzip and no deadline, and they parse JSON only
with a JSON `Content-Type`, which `curl -d` does not send.
"""

import asyncio
import gzip
import io
import zlib

from fastapi import HTTPException, Request

from .uploads import Upload, make_too_large_error

MAX_BODY_BYTES = 64 << 20
_GZIP_MAGIC = b"\x1f\x8b"


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Return the body, decompressed if it is gzip. Raises 413 past `max_bytes`, compressed or not."""
    return await decompress_body(request, await Upload().receive_body(request, max_bytes), max_bytes)


async def decompress_body(request: Request, body: bytearray, max_bytes: int) -> bytes:
    """Decompress `body` if its header or its magic number says gzip. Raises 413 past `max_bytes`."""
    encoding = dict(request.scope["headers"]).get(b"content-encoding", b"identity").decode("latin-1").lower()
    if encoding not in ("identity", "gzip"):
        raise HTTPException(415, f"Content-Encoding {encoding} is not supported: use gzip")
    if encoding == "identity" and not body.startswith(_GZIP_MAGIC):
        return bytes(body)
    try:
        decompressed = await asyncio.to_thread(gzip.GzipFile(fileobj=io.BytesIO(body)).read, max_bytes + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise HTTPException(400, f"the body is not valid gzip: {error}") from None
    if len(decompressed) > max_bytes:
        raise make_too_large_error(max_bytes)
    return decompressed
