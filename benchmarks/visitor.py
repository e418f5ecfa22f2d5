"""A visitor without a browser: a websocket client that speaks Bokeh's protocol to a server on loopback."""

import asyncio
import html
import json
import re
import time
import uuid
from collections.abc import Iterator
from typing import Any

from bokeh.core.serialization import Serializer
from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import websocket_connect

_TIMEOUT_SECONDS = 60


def _iter_models(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        if value.get("type") == "object" and "id" in value:
            yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _iter_models(item)


def _serialize_map(**entries: Any) -> dict[str, Any]:
    return {"type": "map", "entries": list(entries.items())}


class Visitor:
    """A websocket client that tracks widget values, card text and busy state from the server's patches."""

    def __init__(self) -> None:
        self._models: dict[str, dict[str, Any]] = {}
        self._message_event = asyncio.Event()
        self._update_count = 0
        self.errors: list[str] = []
        self.received_text = ""  # all the text that the server has sent

    async def connect(self, url: str) -> Visitor:
        page = (await AsyncHTTPClient().fetch(url, request_timeout=_TIMEOUT_SECONDS)).body.decode()
        token = re.findall(r'"token":\s*"([^"]+)"', page)[0]
        address = url.partition("?")[0].rstrip("/").replace("http", "ws", 1) + "/ws"
        self._socket = await websocket_connect(address, subprotocols=["bokeh", token], max_message_size=2**28)
        await self._socket.read_message()  # the ACK message
        self._listener = asyncio.create_task(self._receive_messages())
        await self._send_message("PULL-DOC-REQ", {})
        await self._wait_until(lambda: '"roots"' in self.received_text)
        await self._send_event("document_ready")
        await self._wait_until(lambda: "h1&gt;" in self.received_text and self._is_idle())
        return self

    def disconnect(self) -> None:
        self._listener.cancel()
        self._socket.close()

    def _find_widget(self, label: str) -> str:
        return next(
            model_id
            for model_id, attributes in self._models.items()
            if str(attributes.get("label", "")).startswith(label)
        )

    def get_value(self, label: str) -> Any:
        return self._models[self._find_widget(label)].get("value", 0)

    async def set_value(self, label: str, value: Any) -> float:
        """Change the widget of this label, and return the seconds until all figures are updated."""
        model = self._find_widget(label)
        self._models[model]["value"] = value
        initial_count, start = self._update_count, time.perf_counter()
        await self._send_change(model, "value", value)
        await self._wait_until(lambda: self._update_count > initial_count and self._is_idle())
        return time.perf_counter() - start

    async def click_button(self, label: str) -> None:
        await self._send_event(
            "dom_event",
            model=self._find_component(self._find_widget(label)),
            node="click",
            data=_serialize_map(type="click"),
        )

    async def upload_file(self, name: str, content: bytes) -> None:
        """Send one file through the Data page's first drop zone, and wait until it is loaded."""
        zone = self._find_component(
            next(
                model_id
                for model_id, attributes in self._models.items()
                if "your files" in str(attributes.get("title"))
            )
        )
        data = Serializer(deferred=False).encode(content)
        for message in (_serialize_map(step="chunk", index=0, name=name, data=data), _serialize_map(step="finish")):
            await self._send_event("data_event", model=zone, data=message)
        await self._wait_until(lambda: "All pages now show it" in self.received_text)

    async def open_page(self, menu_index: int) -> None:
        """Click the page at `menu_index`, and wait for its figures."""
        menu = {
            "id": next(
                model_id for model_id, attributes in self._models.items() if attributes.get("class_name") == "TabMenu"
            )
        }
        initial_count = len(self._models)
        await self._send_event("data_event", model=menu, data=_serialize_map(type="click", item=menu_index))
        await self._wait_until(lambda: len(self._models) > initial_count and self._is_idle())

    async def select_lines(self, count: int) -> None:
        """Select the first points of the first figure whose points are lines."""
        sources = (attributes for attributes in self._models.values() if "selection_policy" in attributes)
        source = next(attributes for attributes in sources if "line" in dict(attributes["data"].get("entries", [])))
        await self._send_change(source["selected"]["id"], "indices", list(range(count)))
        await self._wait_until(lambda: f"Clear {count} selected" in self.received_text)

    def _find_component(self, data: str) -> dict[str, str]:
        return {
            "id": next(
                model_id
                for model_id, attributes in self._models.items()
                if attributes.get("data", {}).get("id") == data
            )
        }

    @property
    def takeaway(self) -> str:
        """The current markup of the lesson's takeaway."""
        texts = (str(attributes.get("text", "")) for attributes in self._models.values())
        return html.unescape(next(text for text in texts if "data-takeaway" in text))

    @property
    def is_busy(self) -> bool:
        return not self._is_idle()

    def _is_idle(self) -> bool:
        return not any("data-busy=&quot;1" in str(attributes.get("text", "")) for attributes in self._models.values())

    async def _wait_until(self, condition: Any) -> None:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while not condition():
                self._message_event.clear()
                await self._message_event.wait()

    async def _send_change(self, model: str, name: str, value: Any) -> None:
        change = {"kind": "ModelChanged", "model": {"id": model}, "attr": name, "new": value}
        await self._send_message("PATCH-DOC", {"events": [change]})

    async def _send_event(self, name: str, **values: Any) -> None:
        data = {"type": "event", "name": name, "values": _serialize_map(**values)}
        event = {"kind": "MessageSent", "msg_type": "bokeh_event", "msg_data": data}
        await self._send_message("PATCH-DOC", {"events": [event]})

    async def _send_message(self, kind: str, content: dict[str, Any]) -> None:
        for part in ({"msgid": uuid.uuid4().hex, "msgtype": kind}, {}, content):
            written = self._socket.write_message(json.dumps(part))  # no waiting between the parts of one message
        await written

    async def _receive_messages(self) -> None:
        while (frame := await self._socket.read_message()) is not None:
            if isinstance(frame, bytes):
                continue
            message = json.loads(frame)
            self.received_text += frame
            if message.get("msgtype") == "ERROR" or "notice error" in frame:
                self.errors.append(frame[:300])
            self._models.update({model["id"]: model.get("attributes", {}) for model in _iter_models(message)})
            for figure in [model["id"] for model in _iter_models(message) if model["name"] == "Figure"]:
                await self._send_change(figure, "inner_width", 400)  # as a browser does once it has drawn one
            for event in message.get("events", []):
                if event["kind"] == "ModelChanged" and event["attr"] in ("text", "label", "visible"):
                    self._models.setdefault(event["model"]["id"], {})[event["attr"]] = event["new"]
                self._update_count += event.get("attr") in ("data", "children") or event["kind"] == "ColumnDataChanged"
            self._message_event.set()
        self.errors.append("the server closed the connection")
