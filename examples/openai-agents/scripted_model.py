"""Stands in for OpenAI's Responses API on loopback. It looks an order up, and tries five times before it gives up."""

import json
import os
import re
import threading
import uuid
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

ATTEMPTS = 5
served = Counter()


def next_item(conversation):
    results = [item["output"] for item in conversation if item.get("type") == "function_call_output"]
    if "shipped" in results or len(results) == ATTEMPTS:
        text = "It has shipped." if "shipped" in results else "Sorry, I cannot find out."
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "id": uuid.uuid4().hex, "role": "assistant", "content": content}
    arguments = json.dumps({"number": int(re.search(r"\d+", conversation[0]["content"])[0])})
    return {"type": "function_call", "call_id": uuid.uuid4().hex, "name": "find_order", "arguments": arguments}


def reply(request):
    output = [next_item(request["input"]) | {"status": "completed"}]
    tokens = {"input_tokens": len(json.dumps(request)) // 4, "output_tokens": len(json.dumps(output)) // 4}
    served.update(llm_calls=1, **tokens)
    usage = tokens | {
        "total_tokens": sum(tokens.values()),
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    echoed = {"model": request["model"], "tools": request["tools"]}
    return echoed | {"id": uuid.uuid4().hex, "object": "response", "output": output, "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply(request)).encode())

    def log_message(self, *_):
        """Keeps the terminal quiet."""


@contextmanager
def scripted_model():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ.update(OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1", OPENAI_API_KEY="none")
        yield
        server.shutdown()
    print("The model served", json.dumps(served))
