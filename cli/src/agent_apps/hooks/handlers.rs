//! Finds, adds and removes MELRA's handlers in a JSON file that may also hold the user's own.
//!
//! A handler is the object that gives one hook's command. The file is read as a JSON value, because people and apps may
//! have put anything in it.

use serde_json::{Value, json};

use super::{
    HookFile, InstalledHooks,
    catalog::{Event, FailClosedSetting, HookDialect, Timing},
    command::{HookSettings, blocking_command, non_blocking_command},
};
use crate::{
    agent_apps::edit::{
        Format, JsonSyntax,
        json_path::{self, Step},
    },
    setup_error::ConfigFileError,
};

/// The key of the table of events, and also that of a group's list of handlers.
const HOOKS_KEY: &str = "hooks";

/// One of MELRA's handlers in a document.
struct FoundHandler<'a> {
    event: &'a str,
    /// The place of the handler, or of its group, in the event's list.
    index: usize,
    /// The handler's place in its group, if that group also holds other handlers.
    index_in_shared_group: Option<usize>,
    is_in_group: bool,
    /// Whether no matcher keeps the hook from some tools.
    matches_all: bool,
    value: &'a Value,
    settings: HookSettings,
}

impl FoundHandler<'_> {
    fn item_path(&self) -> Vec<Step<'_>> {
        vec![Step::Key(HOOKS_KEY), Step::Key(self.event), Step::Index(self.index)]
    }

    fn path(&self) -> Vec<Step<'_>> {
        let mut path = self.item_path();
        if self.is_in_group {
            path.extend([Step::Key(HOOKS_KEY), Step::Index(self.index_in_shared_group.unwrap_or(0))]);
        }
        path
    }

    /// Returns `text` without the handler, and without the group, list and table that held nothing else.
    fn remove_from(&self, text: &str) -> Result<String, ConfigFileError> {
        let path = if self.index_in_shared_group.is_some() { self.path() } else { self.item_path() };
        let edited = json_path::remove(text, &path, JsonSyntax::Jsonc)?;
        json_path::remove_blank_containers(&edited, &[Step::Key(HOOKS_KEY), Step::Key(self.event)], JsonSyntax::Jsonc)
    }
}

pub(super) fn find(dialect: &HookDialect, text: &str) -> Result<Option<InstalledHooks>, ConfigFileError> {
    let document = Format::Json.parse(text)?;
    let handlers = find_handlers(&document);
    let handler_of = |event: &Event| handlers.iter().find(|handler| handler.event == event.name);
    // Each app's first event is the one before a tool, whose settings matter most.
    let Some(first) = dialect.events.iter().find_map(handler_of).or(handlers.first()) else { return Ok(None) };
    let missing = dialect.events.iter().filter(|event| handler_of(event).is_none());
    let missing_events = missing.map(|event| event.name).collect();
    Ok(Some(InstalledHooks { settings: first.settings.clone(), missing_events }))
}

/// Returns `text` with exactly one handler of MELRA's for each of the app's events.
pub(super) fn add(
    file: &HookFile,
    dialect: &HookDialect,
    text: &str,
    settings: &HookSettings,
) -> Result<String, ConfigFileError> {
    let mut text = remove_handlers(text, |handlers| find_surplus(dialect, handlers))?;
    let document = Format::Json.parse(&text)?;
    if dialect.has_version && document.get("version").is_none() {
        text = Format::Json.merge(&text, &json!({"version": 1}))?;
    }

    let old_handlers = find_handlers(&document);
    for event in dialect.events {
        let old = old_handlers.iter().find(|handler| handler.event == event.name);
        let handler = build_handler(file, dialect, event, settings, old.map(|old| old.value));
        text = match old {
            Some(old) if *old.value == handler => text,
            Some(old) => json_path::replace(&text, &old.path(), &handler)?,
            None => json_path::append(&text, &[HOOKS_KEY, event.name], &build_item(dialect, event, handler))?,
        };
    }
    Ok(text)
}

/// Returns `text` without MELRA's handlers, or `None` if it has none.
pub(super) fn remove(text: &str) -> Result<Option<String>, ConfigFileError> {
    let edited = remove_handlers(text, |handlers| handlers.len().checked_sub(1))?;
    Ok((edited != text).then_some(edited))
}

/// Removes the handler whose position `choose` returns, until it returns none. Each removal moves the others.
fn remove_handlers(
    text: &str,
    choose: impl Fn(&[FoundHandler<'_>]) -> Option<usize>,
) -> Result<String, ConfigFileError> {
    let mut text = text.to_owned();
    loop {
        let document = Format::Json.parse(&text)?;
        let handlers = find_handlers(&document);
        let Some(handler) = choose(&handlers).and_then(|position| handlers.get(position)) else { return Ok(text) };
        text = handler.remove_from(&text)?;
    }
}

/// Returns the position of a handler that cannot be updated where it is, or that repeats an earlier one.
fn find_surplus(dialect: &HookDialect, handlers: &[FoundHandler<'_>]) -> Option<usize> {
    handlers.iter().enumerate().position(|(position, handler)| {
        let has_known_event = dialect.events.iter().any(|event| event.name == handler.event);
        let is_repeat = handlers[..position].iter().any(|earlier| earlier.event == handler.event);
        !has_known_event || is_repeat || !handler.matches_all || handler.is_in_group != dialect.has_groups
    })
}

/// Returns MELRA's handlers in the order of the file.
fn find_handlers(document: &Value) -> Vec<FoundHandler<'_>> {
    let mut found = Vec::new();
    for (event, items) in document[HOOKS_KEY].as_object().into_iter().flatten() {
        for (index, item) in items.as_array().into_iter().flatten().enumerate() {
            let group = item[HOOKS_KEY].as_array();
            let handlers = group.map_or(std::slice::from_ref(item), Vec::as_slice);
            for (index_in_group, value) in handlers.iter().enumerate() {
                let Some(settings) = read_settings(value) else { continue };
                found.push(FoundHandler {
                    event,
                    index,
                    index_in_shared_group: (handlers.len() > 1).then_some(index_in_group),
                    is_in_group: group.is_some(),
                    matches_all: matches!(item["matcher"].as_str(), None | Some("" | "*" | ".*")),
                    value,
                    settings,
                });
            }
        }
    }
    found
}

/// Returns `None` if the handler is not MELRA's.
fn read_settings(handler: &Value) -> Option<HookSettings> {
    let command = handler["command"].as_str().or(handler["bash"].as_str())?;
    let Some(arguments) = handler["args"].as_array() else { return HookSettings::from_command(command) };
    let words = std::iter::once(command).chain(arguments.iter().filter_map(Value::as_str));
    HookSettings::from_command(&shell_words::join(words))
}

/// Returns the handler for `event`. It keeps the keys that a person added to the `old` one, and a longer timeout.
fn build_handler(
    file: &HookFile,
    dialect: &HookDialect,
    event: &Event,
    settings: &HookSettings,
    old: Option<&Value>,
) -> Value {
    let words = settings.to_words(file.app, dialect.needs_event_argument.then_some(event.name));
    let is_before_tool = event.timing == Timing::BeforeTool;
    let command =
        if is_before_tool { blocking_command(file.app, &words, &file.path) } else { non_blocking_command(&words) };

    let mut handler = old.and_then(Value::as_object).cloned().unwrap_or_default();
    // With `args` the app would start no shell, and with `async` it would not wait for the answer.
    handler
        .retain(|key, _| key == dialect.command_key || !["command", "bash", "args", "async"].contains(&key.as_str()));
    if dialect.has_name {
        handler.entry("name").or_insert("melra".into());
    }
    if dialect.has_type {
        handler.insert("type".into(), "command".into());
    }
    handler.insert(dialect.command_key.into(), command.into());

    let timeout = event.timeout_seconds * dialect.timeout_units_per_second;
    let old_timeout = handler.get(dialect.timeout_key).and_then(Value::as_u64).unwrap_or(0);
    handler.insert(dialect.timeout_key.into(), timeout.max(old_timeout).into());
    if is_before_tool && let Some(setting) = dialect.fail_closed {
        match setting {
            FailClosedSetting::OnFailure => handler.insert("onFailure".into(), "block".into()),
            FailClosedSetting::FailClosed => handler.insert("failClosed".into(), true.into()),
        };
    }
    handler.into()
}

/// Returns what goes into the event's list: the handler itself, or a group of its own.
fn build_item(dialect: &HookDialect, event: &Event, handler: Value) -> Value {
    match event.timing {
        _ if !dialect.has_groups => handler,
        Timing::BeforeTool | Timing::AfterTool => json!({"matcher": "*", HOOKS_KEY: [handler]}),
        Timing::Lifecycle => json!({HOOKS_KEY: [handler]}),
    }
}
