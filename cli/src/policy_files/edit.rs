//! Lists, adds and removes the rules of the policy file and of the team's file.
//!
//! An edit keeps every other byte of the file, and its mode and links. Every function here blocks.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use melra_adapters::resolve_links;
use melra_core::{
    input::{Problem, parse_operator_document},
    policy::{Rule, RuleDecision, Rules},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    read::{POLICY_FILE_LIMITS, ReadError, invalid, parse_policy, read_file},
    team::{TEAM_FILE_LIMITS, team_file_in},
};
use crate::{
    agent_apps::{config_file, edit::json_list},
    failure::Failure,
    settings::Settings,
    setup_error::ConfigFileError,
};

const RULES_KEY: &str = "rules";
const EMPTY_FILE: &str = "{}\n";
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(5);

/// A file that holds rules. It need not exist yet.
pub(crate) struct RulesFile {
    pub path: PathBuf,
    is_team_file: bool,
    /// Whether it is an error if the file does not exist, as it is for one that `MELRA_POLICY` names.
    must_exist: bool,
    /// The mode of the file's folder, if that has to be made.
    folder_mode: u32,
}

/// A rule as its file has it.
#[derive(Serialize)]
pub(crate) struct ListedRule {
    /// The rule's id, or else its position. A decision's reason is `rule:` and this.
    pub name: String,
    pub file: String,
    pub rule: Value,
    /// Whether this is a team's rule that allows, which does not count.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
}

/// What [`add_rule`] did.
#[derive(Serialize)]
pub(crate) struct AddedRule {
    /// This is false if the file had the rule already.
    pub added: bool,
    #[serde(flatten)]
    pub listed: ListedRule,
}

/// Adds `rule` to the policy file in use, or to a new one in the home if there is none.
pub(crate) fn add_rule(settings: &Settings, rule: &Rule) -> Result<AddedRule, Failure> {
    RulesFile::of_operator(settings).add(rule)
}

/// Whether two rules match the same operations as far as their spelling shows, whatever they decide.
pub(crate) fn has_same_conditions(one: &Value, other: &Value) -> bool {
    let conditions = |rule: &Value| {
        let mut fields = rule.as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| !["decision", "id", "reason"].contains(&name.as_str()));
        for value in fields.values_mut() {
            if let Value::Array(items) = value {
                items.sort_by_key(Value::to_string);
            }
        }
        fields
    };
    conditions(one) == conditions(other)
}

impl RulesFile {
    pub(crate) fn of_operator(settings: &Settings) -> Self {
        let path = settings.policy_file_or_default();
        Self { path, is_team_file: false, must_exist: settings.policy_file.is_some(), folder_mode: 0o700 }
    }

    pub(crate) fn of_team(settings: &Settings) -> Result<Self, Failure> {
        let path = team_file_in(&settings.workspace(&settings.rules()?.0)?);
        // If the workspace is the user's home folder, the team's folder is MELRA's home, which is private.
        let folder_mode = if path.parent() == Some(&settings.home) { 0o700 } else { 0o777 };
        Ok(Self { path, is_team_file: true, must_exist: false, folder_mode })
    }

    /// The rules as they are written, whether or not they are valid.
    pub(crate) fn list(&self) -> Result<Vec<ListedRule>, Failure> {
        self.rules_in(self.read()?.as_deref().unwrap_or(EMPTY_FILE))
    }

    /// Adds `rule`, unless the file has one that matches and decides the same.
    pub(crate) fn add(&self, rule: &Rule) -> Result<AddedRule, Failure> {
        let rule = json!(rule);
        if !self.must_exist {
            let folder = self.path.parent().unwrap_or(&self.path);
            let made = DirBuilder::new().recursive(true).mode(self.folder_mode).create(folder);
            made.map_err(|error| Failure::io(folder.display(), error))?;
        }

        let _lock = self.lock()?;
        let old_text = self.read()?;
        let text = old_text.as_deref().unwrap_or(EMPTY_FILE);
        self.validate(text)?;
        let rules = self.rules_in(text)?;
        let position = rules.len();
        let is_same =
            |old: &ListedRule| old.rule["decision"] == rule["decision"] && has_same_conditions(&old.rule, &rule);
        if let Some(listed) = rules.into_iter().find(is_same) {
            return Ok(AddedRule { added: false, listed });
        }

        let new_text = json_list::append_item(text, RULES_KEY, &rule).map_err(|problem| self.refused(problem))?;
        self.validate(&new_text)?;
        self.write(old_text.as_deref(), &new_text).map_err(|problem| self.refused(problem))?;
        Ok(AddedRule { added: true, listed: self.listed(position, rule) })
    }

    /// Removes the rule with this id or position, if there is one. The file need not be valid, so that this can mend it.
    pub(crate) fn remove(&self, name: &str) -> Result<Option<ListedRule>, Failure> {
        let _lock = self.lock()?;
        let Some(text) = self.read()? else { return Ok(None) };
        let mut rules = self.rules_in(&text)?;
        let by_name = rules.iter().position(|rule| rule.name == name);
        let Some(position) = by_name.or_else(|| (0..rules.len()).find(|at| self.name_of_position(*at) == name)) else {
            return Ok(None);
        };

        let new_text = json_list::remove_item(&text, RULES_KEY, position).map_err(|problem| self.refused(problem))?;
        self.write(Some(&text), &new_text).map_err(|problem| self.refused(problem))?;
        Ok(Some(rules.swap_remove(position)))
    }

    fn read(&self) -> Result<Option<String>, Failure> {
        match read_file(&self.path, if self.is_team_file { TEAM_FILE_LIMITS } else { POLICY_FILE_LIMITS }) {
            Ok(bytes) => String::from_utf8(bytes).map(Some).map_err(|_| self.refused(ConfigFileError::NotText)),
            Err(ReadError::Absent(_)) if !self.must_exist => Ok(None),
            Err(error) => Err(invalid(&self.path, error)),
        }
    }

    fn rules_in(&self, text: &str) -> Result<Vec<ListedRule>, Failure> {
        let document = parse_operator_document(text.as_bytes()).map_err(|problem| invalid(&self.path, problem))?;
        match document.get(RULES_KEY) {
            None => Ok(Vec::new()),
            Some(Value::Array(rules)) => {
                Ok(rules.iter().enumerate().map(|(position, rule)| self.listed(position, rule.clone())).collect())
            }
            Some(_) => Err(invalid(&self.path, Problem::new(RULES_KEY, "must be an array"))),
        }
    }

    fn listed(&self, position: usize, rule: Value) -> ListedRule {
        let name = rule["id"].as_str().map_or_else(|| self.name_of_position(position), str::to_owned);
        let ignored = self.is_team_file && rule["decision"] == RuleDecision::Allow.name();
        ListedRule { name, file: self.path.display().to_string(), rule, ignored }
    }

    fn name_of_position(&self, position: usize) -> String {
        if self.is_team_file { format!("team-{position}") } else { position.to_string() }
    }

    fn validate(&self, text: &str) -> Result<(), Failure> {
        if self.is_team_file {
            Rules::default().add_team_rules(text.as_bytes()).map_err(|problems| invalid(&self.path, problems))
        } else {
            parse_policy(&self.path, text.as_bytes()).map(drop)
        }
    }

    fn write(&self, old_text: Option<&str>, new_text: &str) -> Result<(), ConfigFileError> {
        let Some(old_text) = old_text else {
            return Ok(config_file::create_new(&self.path, new_text, if self.is_team_file { 0o666 } else { 0o600 })?);
        };
        // A rename would replace even a file that its owner has made read-only.
        rustix::fs::access(&self.path, rustix::fs::Access::WRITE_OK).map_err(io::Error::from)?;
        config_file::replace_without_backup(&self.path, old_text, new_text)
    }

    /// Makes edits take turns, until the result is dropped. The folder is locked, because an edit replaces the file.
    ///
    /// Where a folder cannot be locked the edit goes ahead, and fails if it finds that the file has changed meanwhile.
    fn lock(&self) -> Result<Option<File>, Failure> {
        let target = resolve_links(&self.path);
        let Ok(folder) = File::open(target.parent().unwrap_or(Path::new("/"))) else { return Ok(None) };
        let started = Instant::now();
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            if started.elapsed() > LOCK_TIMEOUT {
                return Err(self.refused(io::Error::other("another program keeps its folder locked").into()));
            }
            thread::sleep(LOCK_RETRY_DELAY);
        }
        Ok(Some(folder))
    }

    fn refused(&self, problem: ConfigFileError) -> Failure {
        Failure::PolicyNotEdited { file: self.path.clone(), problem }
    }
}
