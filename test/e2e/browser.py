"""Drives headless Chromium through its DevTools pipe, which opens no port."""

import base64
import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import environment

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium")

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    "--hide-scrollbars",
    # Chromium does not start as root otherwise.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
COMPLAINTS = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")


def pipe_above(descriptor):
    ends = os.pipe()
    moved = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, descriptor + 1) for end in ends]
    for end in ends:
        os.close(end)
    return moved


class Browser:
    def __init__(self, profile):
        its_input, self.commands = pipe_above(4)
        self.replies, its_output = pipe_above(4)
        launch = f'exec "$@" 3<&{its_input} 4>&{its_output}'
        self.process = subprocess.Popen(
            ["bash", "-c", launch, "bash", CHROMIUM, *FLAGS, f"--user-data-dir={profile}"],
            pass_fds=(its_input, its_output),
            env=environment(traced=False, HOME=profile),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        os.close(its_input)
        os.close(its_output)
        self.unread, self.events, self.serial, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")

    def close(self):
        os.close(self.commands)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            os.close(self.replies)

    def receive(self):
        while b"\0" not in self.unread:
            more = os.read(self.replies, 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.serial += 1
        message = {"id": self.serial, "method": method, "params": params} | self.session
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.serial:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def open(self, path, width=1280, scheme="light"):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        self.url = Path(path).as_uri()
        self.call("Page.navigate", url=self.url)
        while not self.heard("Page.loadEventFired"):
            self.receive()

    def heard(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((e) => {expression})")

    def point_in(self, selector, across=0.5, text=""):
        """Scrolls to the first such element whose text starts so, and returns a place in it."""
        return self.evaluate(f"""{{
            const e = [...document.querySelectorAll({json.dumps(selector)})]
                .find((e) => e.textContent.startsWith({json.dumps(text)}));
            e.scrollIntoView({{block: "center"}});
            const box = e.getBoundingClientRect();
            ({{x: box.left + {across} * box.width, y: box.top + box.height / 2}});
        }}""")

    def mouse(self, kind, point, **more):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", **point, **more)

    def drag(self, start, end):
        self.mouse("Pressed", start, button="left", clickCount=1)
        self.mouse("Moved", end, button="left")
        self.mouse("Released", end, button="left", clickCount=1)

    def click(self, selector, text=""):
        point = self.point_in(selector, text=text)
        self.drag(point, point)

    def screenshot(self, path):
        area = self.call("Page.getLayoutMetrics")["cssContentSize"] | {"scale": 1}
        picture = self.call("Page.captureScreenshot", clip=area, captureBeyondViewport=True)
        Path(path).write_bytes(base64.b64decode(picture["data"]))

    def assert_quiet(self):
        """The console is empty, and nothing but the page was asked for."""
        self.evaluate("0")
        assert self.heard(*COMPLAINTS) == []
        urls = {sent["request"]["url"] for sent in self.heard("Network.requestWillBeSent")}
        assert urls - {"data:,"} == {self.url}
