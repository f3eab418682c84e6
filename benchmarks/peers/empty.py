"""An empty handler on the server and framework that unbait uses.  python -m benchmarks.peers.empty PORT"""

import gc
import sys

import uvicorn
from fastapi import FastAPI, Response

app = FastAPI()


@app.get("/")
async def get_empty_reply():
    return Response(b"{}", media_type="application/json")


if __name__ == "__main__":
    gc.freeze()
    uvicorn.run(app, port=int(sys.argv[1]), access_log=False, proxy_headers=False, server_header=False)
