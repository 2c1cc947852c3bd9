"""Servers on loopback that play an OpenADR 3.1 server and a webhook receiver.

The OpenADR stand-in checks every request, and every reply of its own, against the published specification.
"""

import json
import secrets
import threading
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jsonschema_rs
import yaml

from tests.real_data import SHARED, unavailable

CLIENT_ID, CLIENT_SECRET = "utility", "a secret & more"


class StandIn(ThreadingHTTPServer):
    """`answer(method, path, query, headers, body)` gives the status and the JSON."""

    request_queue_size = 32

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        status, reply = self.server.answer(
            self.command, url.path, dict(parse_qsl(url.query)), self.headers, body
        )
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        if status // 100 == 3:
            self.send_header("location", f"{self.server.url}/moved")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = respond  # noqa: N815

    def log_message(self, *_):
        pass


class Receiver(StandIn):
    """Answers with each of `statuses` in turn, and then with 200."""

    def __init__(self, *statuses):
        super().__init__()
        self.statuses, self.requests, self.awake = list(statuses), [], threading.Event()
        self.awake.set()

    def answer(self, method, path, query, headers, body):
        self.requests.append((path, dict(headers), body))
        self.awake.wait(60)
        return self.statuses.pop(0) if self.statuses else 200, {}

    def data(self, topic):
        messages = [json.loads(body) for _, _, body in self.requests]
        return [message["data"] for message in messages if message["type"] == topic]


@cache
def specification(name="openadr-3.1.0"):
    path = SHARED / "openadr" / f"{name}.yaml"
    if not path.exists():
        unavailable("../shared/openadr")
    return _with_nulls(yaml.load(path.read_text(), yaml.CSafeLoader))


def _with_nulls(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema lists the type."""
    if isinstance(node, list):
        return list(map(_with_nulls, node))
    if not isinstance(node, dict):
        return node
    plain = {
        str(key): _with_nulls(value) for key, value in node.items() if key not in ("example", "examples")
    }
    return plain | {"type": [plain["type"], "null"]} if plain.get("nullable") and "type" in plain else plain


def check(value, schema):
    whole = schema | {"components": {"schemas": specification()["components"]["schemas"]}}
    jsonschema_rs.Draft4Validator(whole, validate_formats=True).validate(value)


class Vtn(StandIn):
    def __init__(self):
        super().__init__()
        self.paths = specification()["paths"]
        self.objects = {kind: {} for kind in ("programs", "events", "vens", "resources", "reports")}
        self.tokens, self.calls, self.violations = set(), [], []
        self.after = lambda method, path: (
            None
        )  # runs when a request has had its effect, and may give a status

    def add(self, kind, body, object_id=None):
        now, object_id = datetime.now(UTC).isoformat(), object_id or secrets.token_hex(4)
        made = {"id": object_id, "createdDateTime": now, "modificationDateTime": now}
        self.objects[kind][object_id] = body | made | {"objectType": kind[:-1].upper()}
        return self.objects[kind][object_id]

    def add_ven(self, name, **fields):
        return self.add("vens", {"clientID": f"client-{name}", "venName": name} | fields, name)

    def add_resource(self, name, ven):
        return self.add("resources", {"clientID": f"client-{ven}", "venID": ven, "resourceName": name}, name)

    def holders(self, target):
        held = self.objects["vens"] | self.objects["resources"]
        return {name for name, one in held.items() if target in one.get("targets", ())}

    def answer(self, method, path, query, headers, body):
        self.calls.append((method, path))
        kind, _, object_id = path[1:].partition("/")
        try:
            template = path if path in self.paths else f"/{kind}/{{{kind[:-1]}ID}}"
            operation = self.paths[template][method.lower()]
            sent = self._checked_request(operation, query, headers, body)
            status, reply = self._act(method, kind, object_id, query, headers, sent)
            if status < 300:
                schema = operation["responses"][str(status)]["content"]["application/json"]["schema"]
                check(_as_specified(kind, reply), _as_request(schema))
        except (KeyError, ValueError) as violation:
            self.violations.append(f"{method} {path}: {violation!r}")
            return 400, {}
        return self.after(method, path) or status, reply

    def _checked_request(self, operation, query, headers, body):
        schemas = {one["name"]: one["schema"] for one in operation.get("parameters", ())}
        for name, text in query.items():
            parse = {"integer": int, "array": lambda text: [text]}.get(schemas[name].get("type"), str)
            check(parse(text), schemas[name])
        if "requestBody" not in operation:
            return None
        sent = json.loads(body) if "json" in headers["content-type"] else dict(parse_qsl(body.decode()))
        check(sent, operation["requestBody"]["content"][headers["content-type"]]["schema"])
        defined = specification("enumerations/event-interval-payloads.schema")["definitions"]
        for interval in sent.get("intervals", ()):
            for payload in interval["payloads"]:
                check(payload["values"], defined[payload["type"]])
        return sent

    def _act(self, method, kind, object_id, query, headers, sent):
        if kind == "auth":
            if (sent["client_id"], sent["client_secret"]) != (CLIENT_ID, CLIENT_SECRET):
                return 401, {"error": "invalid_client", "error_description": sent["client_secret"]}
            self.tokens.add(token := secrets.token_hex())
            return 200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
        if headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return 401, {}
        held = self.objects[kind]
        if method == "POST":
            return 201, self.add(kind, sent)
        if not object_id:
            skip, limit = int(query.pop("skip", 0)), int(query.pop("limit", 50))
            found = [
                one for one in list(held.values()) if all(_has(one, *wanted) for wanted in query.items())
            ]
            return 200, found[skip : skip + limit]
        if object_id not in held:
            return 404, {}
        if method == "PUT":
            return 200, self.add(kind, sent, object_id)
        return 200, held.pop(object_id) if method == "DELETE" else held[object_id]


def _has(one, name, value):
    return value in one.get(name, ()) if name == "targets" else one.get(name) == value


def _as_specified(kind, reply):
    """The specification wants a VEN's `objectType` to be both VEN and BL_VEN_REQUEST, so no reply can meet
    it whole. A VEN or resource is checked as the request that would make it.
    """
    if kind not in ("vens", "resources"):
        return reply
    if isinstance(reply, list):
        return [_as_specified(kind, one) for one in reply]
    return reply | {"objectType": f"BL_{kind[:-1].upper()}_REQUEST"}


def _as_request(schema):
    text = json.dumps(schema).replace('/ven"', '/BlVenRequest"').replace('/resource"', '/BlResourceRequest"')
    return json.loads(text)
