"""A GTK window that prints each thing it receives as a line of JSON. Needs Debian's python3-gi and gir1.2-gtk-3.0.

Arguments: the title, then the left edge and the width. It is always 400 pixels high, 30 from the top.
SIGUSR1 takes the focus without coming to the front, SIGUSR2 turns Caps Lock on, and SIGHUP picks the second layout.
"""

import ctypes
import importlib
import json
import signal
import sys
import time
from typing import Any

importlib.import_module("gi").require_versions({"Gtk": "3.0", "Gdk": "3.0", "GdkX11": "3.0"})
Gtk, Gdk, GLib = (importlib.import_module(f"gi.repository.{name}") for name in ("Gtk", "Gdk", "GLib"))
importlib.import_module("gi.repository.GdkX11")
XLIB = ctypes.CDLL("libX11.so.6")
XLIB.XOpenDisplay.restype = ctypes.c_void_p
CORE_KEYBOARD, CAPS_LOCK, REVERT_TO_PARENT = 0x100, 2, 2


def ask_server(request: str, *arguments: int) -> None:
    display = ctypes.c_void_p(XLIB.XOpenDisplay(None))
    getattr(XLIB, request)(display, *map(ctypes.c_ulong, arguments))
    XLIB.XCloseDisplay(display)


def lock(request: str, *arguments: int) -> None:
    ask_server(request, CORE_KEYBOARD, *arguments)
    record("locked", request)


def record(what: str, detail: object) -> None:
    print(json.dumps([what, detail]), flush=True)


def received(event: Any) -> None:
    kind = event.type.value_nick
    if kind in ("button-press", "button-release", "motion-notify"):
        _, x, y = event.get_root_coords()
        record(kind, [round(x), round(y)])
    elif kind in ("key-press", "key-release"):
        record(kind, Gdk.keyval_name(event.get_keyval()[1]))
    elif kind == "scroll":
        record(kind, event.get_scroll_direction()[1].value_nick)
    Gtk.main_do_event(event)


def submitted(entry: Any) -> None:
    record("submitted", entry.get_text())
    entry.set_text("")


def dawdle(entry: Any) -> None:
    """Falls behind the keyboard, as a busy program does."""
    if entry.get_text() == "…":
        time.sleep(0.7)


def main(title: str, left: str, width: str) -> None:
    Gdk.set_program_class("Recorder")
    window, board = Gtk.Window(title=title), Gtk.Fixed()
    window.set_default_size(int(width), 400)
    window.move(int(left), 30)
    window.add_events(Gdk.EventMask.ALL_EVENTS_MASK & ~Gdk.EventMask.SMOOTH_SCROLL_MASK)
    window.add(board)
    for row, name in enumerate(("Save", "Save draft", "Remove first", "Remove second")):
        button = Gtk.Button(label=name)
        button.connect("clicked", lambda it: record("clicked", it.get_label()))
        board.put(button, 20, 20 + 50 * row)
    note, password = Gtk.Entry(), Gtk.Entry(visibility=False, text="hunter2-in-the-field")
    note.connect("activate", submitted)
    note.connect("changed", dawdle)
    for row, (name, field) in enumerate((("Note", note), ("Password", password))):
        board.put(Gtk.Label(label=name, mnemonic_widget=field), 20, 248 + 50 * row)
        board.put(field, 120, 240 + 50 * row)

    def take_focus(*_: object) -> None:
        ask_server("XSetInputFocus", window.get_window().get_xid(), REVERT_TO_PARENT, 0)

    window.connect("map-event", take_focus)
    GLib.unix_signal_add(GLib.PRIORITY_DEFAULT, signal.SIGUSR1, take_focus)
    GLib.unix_signal_add(GLib.PRIORITY_DEFAULT, signal.SIGUSR2, lock, "XkbLockModifiers", CAPS_LOCK, CAPS_LOCK)
    GLib.unix_signal_add(GLib.PRIORITY_DEFAULT, signal.SIGHUP, lock, "XkbLockGroup", 1)
    window.connect("focus-in-event", lambda *_: record("focused", title))
    Gdk.event_handler_set(received)
    window.show_all()
    Gtk.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
