"""A solver for each kind of task. A solver knows its kind, and learns the rest from the page through MELRA."""

import re
from collections.abc import Callable
from datetime import datetime

from evals.miniwob.episode import ActionError, Episode

# This pattern captures the comma-separated options that an instruction asks for.
OPTIONS_PATTERN = r"Select (.*?) (?:from the .*list )?and click Submit"


def click_in_order(episode: Episode) -> None:
    for name in episode.find_in_instruction("button ([A-Z]+)"):
        episode.click(role="button", name=name)


def click_button(episode: Episode) -> None:
    episode.click(role="button", name=episode.find_in_instruction()[0])


def click_link(episode: Episode) -> None:
    links = episode.run_action("inspect", target={"selector": "#area"})["html"]
    position = re.findall(r'<span class="alink"[^>]*>(.*?)</span>', links).index(episode.find_in_instruction()[0]) + 1
    episode.click(selector=f"#area span:nth-child({position} of .alink)")


def make_option_solver(role: str) -> Callable[[Episode], None]:
    """Returns a solver that clicks each requested checkbox or radio button, whichever `role` names."""

    def solve(episode: Episode) -> None:
        for name in episode.find_in_instruction(OPTIONS_PATTERN)[0].split(", "):
            if name != "nothing":
                episode.click(role=role, name=name)
        episode.submit()

    return solve


def choose_from_list(episode: Episode) -> None:
    listed = episode.find_in_instruction(OPTIONS_PATTERN)[0]
    is_multiple = bool(episode.elements(role="listbox"))
    episode.run_action("select", target={"selector": "select"}, values=listed.split(", ") if is_multiple else [listed])
    episode.submit()


def click_dialog(episode: Episode) -> None:
    name = episode.find_in_instruction()[0]
    episode.click(role="button", name="Close" if name == "x" else name)


def click_collapsible(episode: Episode) -> None:
    episode.click(role="tab", name="Section")
    episode.submit()


def click_widget(episode: Episode) -> None:
    episode.click(selector=f"[data-type={episode.find_in_instruction()[0]}]")


def enter_cased(episode: Episode) -> None:
    text = episode.find_in_instruction()[0]
    episode.submit_answer(text.upper() if "upper case" in episode.query else text.lower())


def enter_credentials(episode: Episode) -> None:
    """Fills two inputs with the first and last quoted values: a name and password, or one password twice."""
    inputs = episode.elements(tag="input")
    values = episode.find_in_instruction()
    pairs = zip(inputs, [values[0], values[-1]], strict=True)
    fields = [{"target": {"selector": field["selector"]}, "value": value} for field, value in pairs]
    episode.run_action("fill_form", fields=fields, target={"role": "button"})


def enter_date(episode: Episode) -> None:
    episode.submit_answer(f"{datetime.strptime(episode.find_in_instruction('Enter (.*) as')[0], '%m/%d/%Y'):%Y-%m-%d}")


def enter_time(episode: Episode) -> None:
    episode.submit_answer(f"{datetime.strptime(episode.find_in_instruction('Enter (.*) as')[0], '%I:%M %p'):%H:%M}")


def focus_text(episode: Episode) -> None:
    position = int((episode.find_in_instruction(r"\d") or ["1"])[0])
    episode.click(selector=episode.elements(role="textbox")[position - 1]["selector"])


def solve_arithmetic(episode: Episode) -> None:
    left, sign, right = re.findall(r"(\d+) (\S) (\d+) =", episode.page["text"])[0]
    first = int(left)
    second = int(right)
    episode.submit_answer(str({"+": first + second, "-": first - second, "x": first * second}[sign]))


def read_table(episode: Episode) -> None:
    rows = dict(line.split("\t") for line in episode.text_of("table").splitlines())
    episode.submit_answer(rows[episode.find_in_instruction("value of (.*) into")[0]])


def copy_paste(episode: Episode) -> None:
    episode.run_action("press", target={"selector": "textarea"}, key="Control+A")
    episode.run_action("press", key="Control+C")
    episode.run_action("press", target={"selector": "input"}, key="Control+V")
    episode.submit()


def scroll_to_end(episode: Episode) -> None:
    episode.run_action(
        "scroll", target={"selector": "textarea"}, direction="top" if "top" in episode.query else "bottom"
    )
    episode.submit()


def find_word(episode: Episode) -> None:
    words = re.findall(r"\w+", episode.text_of("#area p"))
    position = episode.find_in_instruction(r"the (\d+)")
    episode.submit_answer(words[int(position[0]) - 1 if position else -1])


def use_autocomplete(episode: Episode) -> None:
    """Types the quoted start of a word, and picks the first suggestion that has the quoted ending."""
    start, *end = episode.find_in_instruction()
    episode.run_action("type", target={"selector": "#tags"}, value=start)
    episode.run_action("wait", target={"selector": ".ui-autocomplete li"})
    suggestions = [
        suggestion
        for suggestion in episode.text_of(".ui-autocomplete").splitlines()
        if suggestion.endswith("".join(end))
    ]
    if not suggestions:
        raise ActionError("no suggestion fits")
    episode.click(text=suggestions[0])
    episode.submit()


def use_spinner(episode: Episode) -> None:
    """Steps a spinner to the requested number with the arrow keys."""
    wanted = int(episode.find_in_instruction(r"-?\d+")[0])
    field = episode.elements(role="spinbutton")[0]
    steps = wanted - int(field["value"] or 0)
    for _ in range(abs(steps)):
        episode.run_action("press", target={"selector": field["selector"]}, key="ArrowUp" if steps > 0 else "ArrowDown")
    episode.submit()


SOLVERS: dict[str, Callable[[Episode], None]] = {
    "choose-list": choose_from_list,
    "click-button": click_button,
    "click-button-sequence": click_in_order,
    "click-checkboxes": make_option_solver("checkbox"),
    "click-collapsible": click_collapsible,
    "click-dialog": click_dialog,
    "click-dialog-2": click_dialog,
    "click-link": click_link,
    "click-option": make_option_solver("radio"),
    "click-scroll-list": choose_from_list,
    "click-tab": lambda episode: episode.click(role="tab", name=episode.find_in_instruction(r"Tab #\d")[0]),
    "click-test-2": click_in_order,
    "click-widget": click_widget,
    "copy-paste": copy_paste,
    "enter-date": enter_date,
    "enter-password": enter_credentials,
    "enter-text": lambda episode: episode.submit_answer(episode.find_in_instruction()[0]),
    "enter-text-2": enter_cased,
    "enter-time": enter_time,
    "find-word": find_word,
    "focus-text-2": focus_text,
    "login-user": enter_credentials,
    "read-table": read_table,
    "scroll-text-2": scroll_to_end,
    "simple-arithmetic": solve_arithmetic,
    "unicode-test": click_button,
    "use-autocomplete": use_autocomplete,
    "use-spinner": use_spinner,
}
