"""A script for each kind of task. It knows the kind, and learns the rest from the page, through MELRA."""

import re
from collections.abc import Callable
from datetime import datetime

from evals.miniwob.episode import ActionError, Episode

LISTED = r"Select (.*?) (?:from the .*list )?and click Submit"


def click_in_order(episode: Episode) -> None:
    for name in episode.asked("button ([A-Z]+)"):
        episode.click(role="button", name=name)


def click_button(episode: Episode) -> None:
    episode.click(role="button", name=episode.asked()[0])


def click_link(episode: Episode) -> None:
    links = episode.do("inspect", target={"selector": "#area"})["html"]
    place = re.findall(r'<span class="alink"[^>]*>(.*?)</span>', links).index(episode.asked()[0]) + 1
    episode.click(selector=f"#area span:nth-child({place} of .alink)")


def tick(role: str) -> Callable[[Episode], None]:
    def solve(episode: Episode) -> None:
        for name in episode.asked(LISTED)[0].split(", "):
            if name != "nothing":
                episode.click(role=role, name=name)
        episode.submit()

    return solve


def choose(episode: Episode) -> None:
    listed = episode.asked(LISTED)[0]
    is_multiple = bool(episode.elements(role="listbox"))
    episode.do("select", target={"selector": "select"}, values=listed.split(", ") if is_multiple else [listed])
    episode.submit()


def click_dialog(episode: Episode) -> None:
    name = episode.asked()[0]
    episode.click(role="button", name="Close" if name == "x" else name)


def click_collapsible(episode: Episode) -> None:
    episode.click(role="tab", name="Section")
    episode.submit()


def click_widget(episode: Episode) -> None:
    episode.click(selector=f"[data-type={episode.asked()[0]}]")


def enter_cased(episode: Episode) -> None:
    text = episode.asked()[0]
    episode.answer(text.upper() if "upper case" in episode.query else text.lower())


def enter_credentials(episode: Episode) -> None:
    inputs, values = episode.elements(tag="input"), episode.asked()
    pairs = zip(inputs, [values[0], values[-1]], strict=True)
    fields = [{"target": {"selector": field["selector"]}, "value": value} for field, value in pairs]
    episode.do("fill_form", fields=fields, target={"role": "button"})


def enter_date(episode: Episode) -> None:
    episode.answer(f"{datetime.strptime(episode.asked('Enter (.*) as')[0], '%m/%d/%Y'):%Y-%m-%d}")


def enter_time(episode: Episode) -> None:
    episode.answer(f"{datetime.strptime(episode.asked('Enter (.*) as')[0], '%I:%M %p'):%H:%M}")


def focus_text(episode: Episode) -> None:
    place = int((episode.asked(r"\d") or ["1"])[0])
    episode.click(selector=episode.elements(role="textbox")[place - 1]["selector"])


def arithmetic(episode: Episode) -> None:
    left, sign, right = re.findall(r"(\d+) (\S) (\d+) =", episode.page["text"])[0]
    first, second = int(left), int(right)
    episode.answer(str({"+": first + second, "-": first - second, "x": first * second}[sign]))


def read_table(episode: Episode) -> None:
    rows = dict(line.split("\t") for line in episode.text_of("table").splitlines())
    episode.answer(rows[episode.asked("value of (.*) into")[0]])


def copy_paste(episode: Episode) -> None:
    episode.do("press", target={"selector": "textarea"}, key="Control+A")
    episode.do("press", key="Control+C")
    episode.do("press", target={"selector": "input"}, key="Control+V")
    episode.submit()


def scroll_to_end(episode: Episode) -> None:
    episode.do("scroll", target={"selector": "textarea"}, direction="top" if "top" in episode.query else "bottom")
    episode.submit()


def find_word(episode: Episode) -> None:
    words = re.findall(r"\w+", episode.text_of("#area p"))
    place = episode.asked(r"the (\d+)")
    episode.answer(words[int(place[0]) - 1 if place else -1])


def autocomplete(episode: Episode) -> None:
    start, *end = episode.asked()
    episode.do("type", target={"selector": "#tags"}, value=start)
    episode.do("wait", target={"selector": ".ui-autocomplete li"})
    offered = [it for it in episode.text_of(".ui-autocomplete").splitlines() if it.endswith("".join(end))]
    if not offered:
        raise ActionError("no suggestion fits")
    episode.click(text=offered[0])
    episode.submit()


def spin(episode: Episode) -> None:
    wanted = int(episode.asked(r"-?\d+")[0])
    field = episode.elements(role="spinbutton")[0]
    steps = wanted - int(field["value"] or 0)
    for _ in range(abs(steps)):
        episode.do("press", target={"selector": field["selector"]}, key="ArrowUp" if steps > 0 else "ArrowDown")
    episode.submit()


SOLVERS: dict[str, Callable[[Episode], None]] = {
    "choose-list": choose,
    "click-button": click_button,
    "click-button-sequence": click_in_order,
    "click-checkboxes": tick("checkbox"),
    "click-collapsible": click_collapsible,
    "click-dialog": click_dialog,
    "click-dialog-2": click_dialog,
    "click-link": click_link,
    "click-option": tick("radio"),
    "click-scroll-list": choose,
    "click-tab": lambda episode: episode.click(role="tab", name=episode.asked(r"Tab #\d")[0]),
    "click-test-2": click_in_order,
    "click-widget": click_widget,
    "copy-paste": copy_paste,
    "enter-date": enter_date,
    "enter-password": enter_credentials,
    "enter-text": lambda episode: episode.answer(episode.asked()[0]),
    "enter-text-2": enter_cased,
    "enter-time": enter_time,
    "find-word": find_word,
    "focus-text-2": focus_text,
    "login-user": enter_credentials,
    "read-table": read_table,
    "scroll-text-2": scroll_to_end,
    "simple-arithmetic": arithmetic,
    "unicode-test": click_button,
    "use-autocomplete": autocomplete,
    "use-spinner": spin,
}
