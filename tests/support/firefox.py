"""A minimal WebDriver BiDi client for a stock Firefox. Playwright drives only its own patched build."""

import asyncio
import json
import subprocess
from contextlib import contextmanager
from itertools import count

import aiohttp

from tests.support.commands import wait_until

# Without DNS, Firefox can reach only the tests' loopback addresses.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
ENTER = "\ue007"


class FirefoxTab:
    def __init__(self, runner, socket):
        self._runner, self._socket, self._ids = runner, socket, count(1)
        self.errors = []
        self.send_command("session.new", capabilities={})
        self.send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self.send_command("browsingContext.create", type="tab")["context"]

    def send_command(self, method, **parameters):
        command_id = next(self._ids)
        self._runner.run(self._socket.send_json({"id": command_id, "method": method, "params": parameters}))
        while (message := self._runner.run(self._socket.receive_json(timeout=60))).get("id") != command_id:
            if message.get("params", {}).get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open_url(self, url):
        self.send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate_script(self, expression):
        """Return the BiDi remote value of `expression`."""
        target = {"context": self._context}
        return self.send_command("script.evaluate", expression=expression, target=target, awaitPromise=True)["result"]

    def wait_for_element(self, selector, text=""):
        """Return the first visible element that matches `selector` and contains `text`, scrolled into view."""
        expression = f"""(() => {{
            const matches = node => node.checkVisibility() && node.textContent.includes({json.dumps(text)});
            const element = [...document.querySelectorAll({json.dumps(selector)})].find(matches);
            element?.scrollIntoView({{block: "nearest"}});
            return element;
        }})()"""
        return {"sharedId": wait_until(lambda: self.evaluate_script(expression).get("sharedId"))}

    def click_element(self, selector, text=""):
        origin = {"type": "element", "element": self.wait_for_element(selector, text)}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        self._perform_actions(
            "pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        )

    def type_keys(self, keys):
        self._perform_actions("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def _perform_actions(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send_command("input.performActions", context=self._context, actions=[source])


@contextmanager
def launch_firefox(executable, profile_directory, download_directory):
    preferences = {**_PREFERENCES, "browser.download.dir": str(download_directory)}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
    (profile_directory / "user.js").write_text("".join(lines))
    command = [executable, "--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile_directory]
    address_file = profile_directory / "WebDriverBiDiServer.json"

    async def create_session():
        return aiohttp.ClientSession()

    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        asyncio.Runner() as runner,
    ):
        session = runner.run(create_session())
        try:
            port = json.loads(wait_until(lambda: address_file.exists() and address_file.read_text()))["ws_port"]
            socket = runner.run(session.ws_connect(f"ws://127.0.0.1:{port}/session"))
            try:
                yield FirefoxTab(runner, socket)
            finally:
                runner.run(socket.close())
        finally:
            runner.run(session.close())
            process.terminate()
