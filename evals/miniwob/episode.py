"""All that a solver may do: MELRA's browser operations, and reading their results."""

import re

from evals.mcp import Json, Server


class ActionError(Exception):
    """An action that did not verify."""


class Episode:
    def __init__(self, server: Server, url: str) -> None:
        self._server = server
        self.page: Json = None
        self.do("navigate", url=url)
        self.click(text="START")
        self.query = self.text_of("#query")

    def do(self, action: str, **fields: Json) -> Json:
        reply = self._server.run({"goal": "MiniWoB", "operation": {"kind": "browser", "action": action, **fields}})
        if reply["task"]["status"] != "verified_success":
            raise ActionError(f"{action}: {reply['task'].get('error')}")
        if "elements" in reply["output"]:
            self.page = reply["output"]
        return reply["output"]

    def click(self, **target: str) -> None:
        self.do("click", target=target)

    def submit(self) -> None:
        self.click(role="button", name="Submit")

    def answer(self, value: str) -> None:
        """Types into the page's last input, and submits."""
        field = {"target": {"selector": self.elements(tag="input")[-1]["selector"]}, "value": value}
        self.do("fill_form", fields=[field], target={"role": "button", "name": "Submit"})

    def text_of(self, selector: str) -> str:
        return str(self.do("inspect", target={"selector": selector})["text"]).strip()

    def elements(self, **wanted: str) -> list[Json]:
        return [element for element in self.page["elements"] if wanted.items() <= element.items()]

    def asked(self, pattern: str = '"([^"]*)"') -> list[str]:
        """The parts of the instruction that fit, by default the quoted ones."""
        return re.findall(pattern, self.query)
