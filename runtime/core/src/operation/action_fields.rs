//! Which fields each action takes.
//!
//! On the wire a kind is one flat object, so a request can hold a field that its action has no use for. Dropping that
//! field would do something other than what was asked. Every front end finds such fields here.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::{
    Kind, OperationFields, browser::BrowserAction, computer::ComputerAction, file::FileAction, mcp::McpAction,
    memory::MemoryAction, terminal::TerminalAction,
};
use crate::input::{Problem, full_schema};

type Names = &'static [&'static str];

/// The fields that one action honours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActionFields {
    pub kind: Kind,
    pub action: &'static str,
    /// Whether the action is a read whatever its fields say. Only such an action may ignore a field.
    pub only_reads: bool,
    own: Names,
}

const MOST_UNUSED: usize = 20;
const READ: bool = true;
const CHANGE: bool = false;

/// An action also takes a field that describes what it does anyway, such as `recursive` for a search.
fn of_file(action: FileAction) -> (bool, Names) {
    match action {
        FileAction::List => (READ, &["path", "recursive", "glob"]),
        FileAction::Read => (READ, &["path", "encoding", "charset", "offset", "limit"]),
        FileAction::Stat | FileAction::Hash => (READ, &["path"]),
        FileAction::Search => {
            (READ, &["path", "pattern", "literal", "ignoreCase", "glob", "context", "limit", "charset", "recursive"])
        }
        FileAction::Write => {
            (CHANGE, &["path", "content", "encoding", "charset", "overwrite", "expectedSha256", "recursive"])
        }
        FileAction::Edit => (CHANGE, &["path", "edits", "charset", "expectedSha256", "literal", "overwrite"]),
        FileAction::Move => (CHANGE, &["path", "destination", "overwrite", "expectedSha256", "recursive"]),
        FileAction::Delete | FileAction::Mkdir => (CHANGE, &["path", "recursive", "expectedSha256"]),
        FileAction::Undo => (CHANGE, &["taskId", "expectedSha256"]),
    }
}

fn of_terminal(action: TerminalAction) -> (bool, Names) {
    match action {
        TerminalAction::Run => (CHANGE, &["command", "args", "cwd", "env", "pty", "timeoutMs", "maxOutputChars"]),
        TerminalAction::Start => {
            (CHANGE, &["command", "args", "cwd", "env", "pty", "timeoutMs", "maxOutputChars", "interactive"])
        }
        TerminalAction::Status | TerminalAction::Output => (READ, &["jobId"]),
        TerminalAction::Send => (CHANGE, &["jobId", "input", "appendNewline"]),
        TerminalAction::Stop => (CHANGE, &["jobId"]),
    }
}

fn of_browser(action: BrowserAction) -> (bool, Names) {
    use BrowserAction::*;
    match action {
        Navigate | Back | Forward | Reload | Tabs | TabNew => (READ, &[]),
        Inspect => (READ, &["target"]),
        Wait => (READ, &["urlContains", "target", "state", "value"]),
        Scroll => (READ, &["direction", "pixels", "target"]),
        Screenshot => (READ, &["fullPage"]),
        TabSwitch => (READ, &["tabIndex"]),
        Click | Download => (CHANGE, &["target"]),
        Type => (CHANGE, &["target", "value", "delayMs", "clearFirst"]),
        FillForm => (CHANGE, &["fields", "target", "delayMs", "clearFirst"]),
        Select => (CHANGE, &["target", "values"]),
        Press => (CHANGE, &["key", "target"]),
        Upload => (CHANGE, &["target", "filePaths"]),
        Close => (CHANGE, &["tabIndex"]),
    }
}

fn of_computer(action: ComputerAction) -> (bool, Names) {
    use ComputerAction::*;
    match action {
        Capabilities | Inspect | Screenshot => (READ, &[]),
        Click | Move => (CHANGE, &["x", "y", "target"]),
        Drag => (CHANGE, &["x", "y", "target", "toX", "toY"]),
        Type => (CHANGE, &["text"]),
        Key => (CHANGE, &["key"]),
        Scroll => (CHANGE, &["deltaY"]),
    }
}

fn of_memory(action: MemoryAction) -> (bool, Names) {
    const PUT: Names = &[
        "id",
        "key",
        "value",
        "source",
        "confidence",
        "tags",
        "speaker",
        "episodeId",
        "sequence",
        "expiresAt",
        "supersedesId",
    ];
    match action {
        MemoryAction::Put => (CHANGE, PUT),
        MemoryAction::Search => (READ, &["query", "includeSuperseded", "limit"]),
        MemoryAction::List => (READ, &["includeSuperseded", "limit"]),
        MemoryAction::Delete => (CHANGE, &["id"]),
        MemoryAction::Clear => (CHANGE, &[]),
    }
}

fn of_mcp(action: McpAction) -> (bool, Names) {
    match action {
        McpAction::List => (READ, &[]),
        McpAction::Call => (CHANGE, &["tool", "arguments"]),
    }
}

const HTTP: Names =
    &["method", "url", "headers", "content", "idempotencyKey", "spend", "maxResponseBytes", "timeoutMs"];

/// What every action of a kind takes.
fn common_to(kind: Kind) -> Names {
    match kind {
        Kind::Browser => &["url", "timeoutMs", "settleQuietMs", "settleTimeoutMs", "maxChars"],
        Kind::Computer => &["coordinateSpace", "timeoutMs"],
        Kind::Memory => &["scope"],
        Kind::Mcp => &["server"],
        Kind::File | Kind::Terminal | Kind::Http | Kind::System => &[],
    }
}

impl ActionFields {
    /// `None` if the kind has no such action.
    pub fn of(kind: Kind, action: &str) -> Option<Self> {
        let name = kind.actions().into_iter().find(|name| *name == action)?;
        let (only_reads, own) = match kind {
            Kind::File => of_file(action.parse().ok()?),
            Kind::Terminal => of_terminal(action.parse().ok()?),
            Kind::Browser => of_browser(action.parse().ok()?),
            Kind::Computer => of_computer(action.parse().ok()?),
            Kind::Memory => of_memory(action.parse().ok()?),
            Kind::Mcp => of_mcp(action.parse().ok()?),
            Kind::Http => (CHANGE, HTTP),
            Kind::System => (READ, &[][..]),
        };
        Some(Self { kind, action: name, only_reads, own })
    }

    /// The fields besides `kind` and `action`.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.own.iter().chain(common_to(self.kind)).copied()
    }

    pub fn takes(self, name: &str) -> bool {
        self.names().any(|taken| taken == name)
    }

    /// The fields that ask for something which the action would not do. Only the first few are named.
    pub fn unused(self, fields: &Map<String, Value>) -> Vec<String> {
        let is_unused = |name: &str, value: &Value| match name {
            "kind" => value != self.kind.name(),
            "action" => value != self.action,
            _ if self.takes(name) && !self.is_outranked(name, fields) => false,
            _ => !asks_for_nothing(self.kind, name, value),
        };
        let unused = fields.iter().filter(|(name, value)| is_unused(name, value));
        unused.take(MOST_UNUSED).map(|(name, _)| format!("{name:.64}")).collect()
    }

    /// Whether the other fields leave a field without effect. A browser waits for a URL, else an element, else a text.
    fn is_outranked(self, name: &str, fields: &Map<String, Value>) -> bool {
        if self.kind != Kind::Browser {
            return false;
        }
        let has_url = fields.contains_key("urlContains");
        let has_target = fields.contains_key("target");
        match (self.action.parse(), name) {
            (Ok(BrowserAction::Wait), "target") => has_url,
            (Ok(BrowserAction::Wait), "state") => has_url || !has_target,
            (Ok(BrowserAction::Wait), "value") => has_url || has_target,
            (Ok(BrowserAction::Scroll), "pixels") => {
                fields.get("direction").is_some_and(|direction| direction != "up" && direction != "down")
            }
            _ => false,
        }
    }

    /// Why a request with this unused field is refused. `path` is where the caller put the field.
    pub fn problem(self, path: String) -> Problem {
        let Self { kind, action, .. } = self;
        let taken = self.names().collect::<Vec<_>>().join(", ");
        let taken = if taken.is_empty() { "no fields" } else { &taken };
        Problem::new(path, format!("{kind} {action} cannot honour this field, so nothing was done (it takes {taken})"))
    }
}

/// Whether a value is null, empty or its field's default. Some clients fill in every field that they know of.
fn asks_for_nothing(kind: Kind, name: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) if text.is_empty() => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Number(number) => default_of(kind, name).as_f64() == number.as_f64(),
        Value::Bool(_) => default_of(kind, name) == *value,
        Value::String(text) => match default_of(kind, name) {
            Value::Null => false,
            Value::String(default) => default == *text,
            default => text.trim().eq_ignore_ascii_case(&default.to_string()),
        },
    }
}

/// Null for a field that has no default.
fn default_of(kind: Kind, name: &str) -> Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(full_schema::<OperationFields>);
    match (kind, name) {
        // The schema cannot state these, because they hold only for some of the kind's actions.
        (Kind::File, "overwrite") => json!(false),
        (Kind::Terminal, "timeoutMs") => json!(super::terminal::DEFAULT_RUN_MS),
        (Kind::Browser, "direction") => json!("down"),
        (Kind::Browser, "state") => json!("visible"),
        _ => {
            let mut kinds = SCHEMA["oneOf"].as_array().into_iter().flatten().map(|schema| &schema["properties"]);
            let properties = kinds.find(|properties| properties["kind"]["const"] == kind.name());
            properties.map_or(Value::Null, |properties| properties[name]["default"].clone())
        }
    }
}
