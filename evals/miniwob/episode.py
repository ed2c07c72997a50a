"""The only interface that a solver has to a task: MELRA's browser operations and their results."""

import re

from evals.mcp import Json, McpServer


class ActionError(Exception):
    """A browser action did not end in `verified_success`, or a solver found nothing to act on."""


class Episode:
    """One attempt at a task. Creating an episode opens the task's page, starts the task and reads its instruction."""

    def __init__(self, server: McpServer, url: str) -> None:
        self._server = server
        # The latest description of the page that an action returned.
        self.page: Json = None
        self.run_action("navigate", url=url)
        self.click(text="START")
        self.query = self.text_of("#query")

    def run_action(self, action: str, **fields: Json) -> Json:
        """Runs one browser action through MELRA, and returns its output."""
        reply = self._server.plan_and_execute(
            {"goal": "MiniWoB", "operation": {"kind": "browser", "action": action, **fields}}
        )
        if reply["task"]["status"] != "verified_success":
            raise ActionError(f"{action}: {reply['task'].get('error')}")
        if "elements" in reply["output"]:
            self.page = reply["output"]
        return reply["output"]

    def click(self, **target: str) -> None:
        self.run_action("click", target=target)

    def submit(self) -> None:
        self.click(role="button", name="Submit")

    def submit_answer(self, value: str) -> None:
        """Types `value` into the page's last input, and submits the form."""
        field = {"target": {"selector": self.elements(tag="input")[-1]["selector"]}, "value": value}
        self.run_action("fill_form", fields=[field], target={"role": "button", "name": "Submit"})

    def text_of(self, selector: str) -> str:
        return str(self.run_action("inspect", target={"selector": selector})["text"]).strip()

    def elements(self, **wanted: str) -> list[Json]:
        """Returns the elements of the page that have all the `wanted` properties."""
        return [element for element in self.page["elements"] if wanted.items() <= element.items()]

    def find_in_instruction(self, pattern: str = '"([^"]*)"') -> list[str]:
        """Returns the parts of the instruction that match `pattern`, by default the quoted ones."""
        return re.findall(pattern, self.query)
