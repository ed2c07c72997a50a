//! The session and turn that a task belongs to, by which a person selects what to see or undo.

use serde::{Deserialize, Serialize};

use crate::{id::RunId, redact::scrub, time::Timestamp};

const OPERATOR: &str = "operator";
const MAX_NAME_CHARS: usize = 128;

/// A conversation of an agent app, or what stands in for one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    #[serde(rename = "session")]
    id: String,
    /// A turn starts with each prompt of the person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    turn: Option<String>,
    /// This tells apart two turns with the same name.
    #[serde(rename = "turnStartedAt", default, skip_serializing_if = "Option::is_none")]
    turn_started_at: Option<Timestamp>,
    /// Whether the agent app named the session, so that it outranks a connection or a run.
    #[serde(skip)]
    is_named: bool,
}

/// The stored record of the turn that a session is in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[doc(hidden)]
pub struct Turn {
    name: String,
    pub started_at: Timestamp,
    /// The app's own id of the prompt, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prompt_id: Option<String>,
}

impl Turn {
    /// The turn that `prompt` starts. Its first line that is not blank names it.
    pub fn of_prompt(prompt: &str, id: Option<&str>, started_at: Timestamp) -> Self {
        let first_line = prompt.lines().map(str::trim).find(|line| !line.is_empty());
        Self { name: readable_name(first_line.unwrap_or_default()), started_at, prompt_id: id.map(readable_name) }
    }

    /// Whether this comes from another delivery of the event that started `earlier`.
    pub fn repeats(&self, earlier: &Self) -> bool {
        self.prompt_id.is_some() && self.prompt_id == earlier.prompt_id && self.name == earlier.name
    }
}

impl Session {
    /// The conversation that an agent app calls `id`.
    pub fn named(id: &str) -> Self {
        Self { id: readable_name(id), turn: None, turn_started_at: None, is_named: true }
    }

    /// The session of a connection or a process that has no name of its own. `id` must be no secret.
    pub fn unnamed(id: uuid::Uuid) -> Self {
        Self { id: id.to_string(), turn: None, turn_started_at: None, is_named: false }
    }

    /// The session of all that a person undoes by hand. It is no agent's, so no selection takes it in.
    pub fn of_operator() -> Self {
        Self::named(OPERATOR)
    }

    /// The session of a run's steps, when `caller` advances it.
    pub fn of_run(run: RunId, caller: Option<&Self>) -> Self {
        match caller {
            Some(caller) if caller.is_named => caller.clone(),
            _ => Self::unnamed(run.0),
        }
    }

    /// This session, in the turn called `turn`.
    pub fn in_turn(self, turn: &str) -> Self {
        Self { turn: Some(readable_name(turn)), ..self }
    }

    /// This session, in a turn that its app's hook has recorded.
    #[doc(hidden)]
    pub fn during(self, turn: Turn) -> Self {
        Self { turn: Some(turn.name), turn_started_at: Some(turn.started_at), ..self }
    }

    /// Whether an agent app's hook may have recorded a turn of this session that it is not in yet.
    #[doc(hidden)]
    pub fn may_have_turn(&self) -> bool {
        self.is_named && self.turn.is_none() && !self.is_operators()
    }

    pub fn turn_started_at(&self) -> Option<Timestamp> {
        self.turn_started_at
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn turn(&self) -> Option<&str> {
        self.turn.as_deref()
    }

    pub fn is_operators(&self) -> bool {
        self.id == OPERATOR
    }
}

/// Makes a name from outside fit for a readable record.
#[doc(hidden)]
pub fn readable_name(name: &str) -> String {
    scrub(name).chars().take(MAX_NAME_CHARS).collect()
}
