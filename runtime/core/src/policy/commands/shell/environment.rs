//! The variables that send a program to other settings or to another machine.

use crate::policy::commands::{
    call::{OutwardAction, PathAction, PathUse, ProgramCall, Reach},
    list_contains,
    programs::{is_agent_app, names_this_machine},
    word::Word,
};

/// With one of these, an agent app reads other settings than those that hold its hooks, or loads no hooks.
const APP_SETTINGS_VARIABLES: &str = "HOME XDG_CONFIG_HOME CLAUDE_CONFIG_DIR CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE \
    CODEX_HOME COPILOT_HOME CURSOR_CONFIG_DIR GEMINI_CLI_HOME GEMINI_CLI_SYSTEM_SETTINGS_PATH QWEN_HOME \
    OPENCODE_CONFIG OPENCODE_CONFIG_CONTENT OPENCODE_CONFIG_DIR OPENCODE_PURE";
/// The variables that name the server of a container engine or of a database.
const SERVER_VARIABLES: &str = "DOCKER_HOST DOCKER_CONTEXT CONTAINER_HOST PGHOST PGHOSTADDR PGSERVICE MYSQL_HOST \
    DATABASE_URL";

/// What the variables that a script sets mean for its commands, wherever in the script they are set.
#[derive(Debug, Default)]
pub(super) struct Environment {
    moves_app_settings: bool,
    names_other_server: bool,
    /// The repository or work tree that git is sent to.
    repository: Option<Word>,
}

impl Environment {
    pub(super) fn note(&mut self, name: &str, value: &Word) {
        // An app hands its environment to its hooks, so MELRA's own variables would choose their policy.
        self.moves_app_settings |= list_contains(APP_SETTINGS_VARIABLES, name) || name.starts_with("MELRA_");
        self.names_other_server |= list_contains(SERVER_VARIABLES, name) && !names_this_machine(value);
        if list_contains("GIT_DIR GIT_WORK_TREE", name) {
            self.repository = Some(value.clone());
        }
    }

    pub(super) fn apply_to(&self, call: &mut ProgramCall) {
        let starts_agent =
            || call.reach == Reach::Outward(OutwardAction::Send) && call.program.as_deref().is_some_and(is_agent_app);
        if self.moves_app_settings && starts_agent() {
            call.extend_reach(Reach::Settings);
        }
        let program = call.program.as_deref().unwrap_or_default();
        let engines = "docker docker-compose podman podman-compose nerdctl";
        let uses_server = call.reach == Reach::Outward(OutwardAction::ServiceChange) || list_contains(engines, program);
        call.is_routine &= !(self.names_other_server && uses_server);
        // A git command that runs no code is one that only reads.
        if let Some(repository) = self.repository.clone().filter(|_| program == "git" && call.runs_code) {
            call.guessed.paths.push(PathUse { path: repository, action: PathAction::Write, is_recursive: false });
        }
    }
}
