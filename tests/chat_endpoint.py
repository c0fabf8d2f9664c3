"""A mock OpenAI-compatible endpoint with scripted responses."""

import json
from http.server import BaseHTTPRequestHandler

CHAIN = "Banning homework causes more free time. And more free time causes children playing"


def serve_answers(serve, monkeypatch, answers):
    """Serve `answers` in order, repeating the last one, and return the list of requests.

    An answer is a text, a `choices` entry, or an HTTP status with its `error` object.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer, status = answers[min(len(requests), len(answers)) - 1], 200
            if isinstance(answer, str):
                answer = {"message": {"content": answer}, "finish_reason": "stop"}
            body = {"choices": [answer]}
            if isinstance(answer, tuple):
                status, body = answer[0], {"error": answer[1]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    monkeypatch.setenv("OPENAI_BASE_URL", serve(Handler) + "/v1")
    return requests
