//! The doctor's check of MELRA's hooks in each agent app that has hooks.

use std::{env, fs, path::Path};

use melra_core::time::Timestamp;
use serde::Serialize;

use super::{
    clients::is_runnable,
    finding::{Finding, edit_command},
};
use crate::{
    agent_apps::{
        config_file,
        folders::BaseFolders,
        hooks::{HookFile, InstalledHooks, switches::find_hooks_off},
        launch::{POLICY_FILE, resolve_entry_path},
    },
    hooks::app::HookApp,
    policy_files::read::load_policy,
    terminal::report::relative_time,
};

/// The state of MELRA's hooks in one app.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookStatus {
    #[serde(rename = "client")]
    app_id: &'static str,
    path: String,
    installed: bool,
    /// The program that the hooks start.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    /// When a hook of this app last reached the home that the hooks name. It is null if none has.
    last_fired_at: Option<Timestamp>,
    /// What the app needs, if the hooks are installed and none has fired.
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<&'static str>,
    problems: Vec<String>,
    /// The shell command that fixes the first problem.
    #[serde(skip)]
    fix: Option<String>,
}

pub(super) fn examine_all(workspace: &Path) -> Vec<HookStatus> {
    let Ok(folders) = BaseFolders::new(workspace) else { return Vec::new() };
    HookApp::ALL.into_iter().map(|app| examine_app(&HookFile::new(app, &folders), &folders, workspace)).collect()
}

fn examine_app(file: &HookFile, folders: &BaseFolders, workspace: &Path) -> HookStatus {
    let mut status = HookStatus {
        app_id: file.app.id(),
        path: file.path.display().to_string(),
        installed: false,
        command: None,
        last_fired_at: None,
        advice: None,
        problems: Vec::new(),
        fix: None,
    };
    match config_file::read(&file.path).and_then(|text| file.find(&text.unwrap_or_default())) {
        Ok(None) => {}
        Ok(Some(hooks)) => {
            status.installed = true;
            status.check_command(&hooks, workspace);
            status.check_home(file.app, &hooks);
            status.check_switches(file, folders);
            status.advice = status.last_fired_at.is_none().then(|| file.activation_advice());
        }
        Err(error) => {
            status.add_problem(format!("{} cannot be read: {error}", status.path), edit_command(&file.path, "mend it"));
        }
    }
    status
}

impl HookStatus {
    fn add_problem(&mut self, problem: String, fix: String) {
        self.problems.push(problem);
        self.fix.get_or_insert(fix);
    }

    fn setup_command(&self) -> String {
        format!("melra setup --client {} --write --hooks", self.app_id)
    }

    fn check_command(&mut self, hooks: &InstalledHooks, workspace: &Path) {
        let program = &hooks.settings.program;
        if !is_runnable(program, workspace) {
            self.add_problem(format!("its program {program} is not an executable file"), self.setup_command());
        }
        if !hooks.missing_events.is_empty() {
            self.add_problem(format!("it has no hook for {}", hooks.missing_events.join(", ")), self.setup_command());
        }
        self.command = Some(program.clone());
    }

    /// Notes when a hook last fired, and checks that the policy of the hooks loads.
    fn check_home(&mut self, app: HookApp, hooks: &InstalledHooks) {
        let home = match &hooks.settings.home {
            Some(home) => resolve_entry_path(home),
            None => env::home_dir().map(|user_home| user_home.join(".melra")),
        };
        let Some(home) = home else { return };
        let modified = fs::metadata(app.last_fired_file(&home)).and_then(|metadata| metadata.modified());
        let modified = modified.ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
        self.last_fired_at = modified.map(|time| Timestamp(time.as_millisecond()));

        let own_policy = Some(home.join(POLICY_FILE)).filter(|file| file.exists());
        let policy_file = hooks.settings.policy.as_deref().map_or(own_policy, resolve_entry_path);
        if let Some(policy_file) = policy_file
            && let Err(error) = load_policy(&policy_file)
        {
            let fix = if policy_file.exists() { edit_command(&policy_file, "mend it") } else { self.setup_command() };
            self.add_problem(error.to_string(), fix);
        }
    }

    fn check_switches(&mut self, file: &HookFile, folders: &BaseFolders) {
        let Some(off) = find_hooks_off(file, folders) else { return };
        let fix = match &off.file {
            Some(settings_file) => edit_command(settings_file, &format!("remove {}", off.setting)),
            None => format!("unset {}", off.setting),
        };
        self.add_problem(off.to_string(), fix);
    }

    fn describe(&self, now: Timestamp) -> String {
        let mut facts = Vec::new();
        if self.installed {
            facts.push(match self.last_fired_at {
                Some(time) => format!("installed, last fired {}", relative_time(time, now)),
                None => "installed, never fired".to_owned(),
            });
        }
        facts.extend_from_slice(&self.problems);
        format!("{}: {}", self.app_id, facts.join(", "))
    }
}

/// Sums all apps up in one finding. Its fix is for the first problem, or else for the first hooks that never fired.
pub(super) fn summarise(statuses: &[HookStatus], now: Timestamp) -> Finding {
    let (present, absent): (Vec<_>, Vec<_>) =
        statuses.iter().partition(|status| status.installed || !status.problems.is_empty());
    if present.is_empty() {
        return Finding::pass("no app has them; `melra setup --client <app> --write --hooks` adds them");
    }
    let mut details: Vec<_> = present.iter().map(|status| status.describe(now)).collect();
    if !absent.is_empty() {
        let ids: Vec<_> = absent.iter().map(|status| status.app_id).collect();
        details.push(format!("not installed: {}", ids.join(", ")));
    }
    let detail = details.join("; ");

    if let Some(fix) = present.iter().find_map(|status| status.fix.as_ref()) {
        return Finding::warn(detail, fix);
    }
    let advice: Vec<_> = present.iter().filter_map(|status| status.advice).collect();
    if advice.is_empty() {
        return Finding::pass(detail);
    }
    Finding::warn(
        format!("{detail}. {}", advice.join(" ")),
        "melra doctor  # again, once you have sent the app a prompt",
    )
}
