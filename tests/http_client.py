"""A plain HTTP client for our own servers, which sends the URL's token and the given headers."""

import base64
import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    @property
    def packet(self):
        assert self.status == 200, self.body
        end = 4 + int.from_bytes(self.body[:4], "big")
        return json.loads(self.body[4:end]), self.body[end:]


def basic(user, password):
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


def ask(url, line, body=None, headers=()):
    method, path = line.split()
    body = json.dumps(body) if isinstance(body, dict) else body
    token = url.partition("?token=")[2]
    headers = ({"Authorization": f"Bearer {token}"} if token else {}) | dict(headers)
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=60)) as link:
        link.request(method, path, body, headers)
        response = link.getresponse()
        return Answer(response.status, response.headers, response.read())
