//! Writes the shell command of a hook, and recognises one.
//!
//! The text must not change between releases, because Codex skips a changed hook until the person reviews it again.

use std::{borrow::Cow, path::Path};

use clap::ValueEnum;
use melra_adapters::resolve_links;
use serde_json::json;

use crate::{
    agent_apps::launch::{LaunchSettings, POLICY_FILE, path_to_text, resolve_entry_path},
    hooks::app::HookApp,
    setup_error::SetupError,
};

/// The word by which a command of setup's is recognised if the program has been given another name.
const MARKER: &str = "MELRA";

/// The program and the settings that a hook starts MELRA with. There is no workspace, since a hook serves every project.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct HookSettings {
    pub program: String,
    /// Setup always names the home, but a hook that a person wrote may not.
    pub home: Option<String>,
    /// The policy file, if it is not the home's own.
    pub policy: Option<String>,
    pub is_enforced: bool,
}

impl HookSettings {
    /// Returns the settings with which hooks share the home, the policy and the mode of an entry.
    pub(crate) fn matching(launch: &LaunchSettings) -> Result<Self, SetupError> {
        let resolve = |path: &String| resolve_entry_path(path).ok_or_else(|| SetupError::HookPathUnknown(path.clone()));
        let home = resolve(&launch.home)?;
        let own_policy = resolve_links(&home.join(POLICY_FILE));
        let policy = launch.policy.as_ref().map(resolve).transpose()?;
        let other_policy = policy.filter(|policy| resolve_links(policy) != own_policy);
        Ok(Self {
            program: launch.command.clone(),
            home: Some(path_to_text(home)?),
            policy: other_policy.map(path_to_text).transpose()?,
            is_enforced: launch.is_enforced,
        })
    }

    /// Names the home and the policy, for a note to the person.
    pub(crate) fn describe_home(&self) -> String {
        let home = self.home.as_deref().unwrap_or("~/.melra");
        match &self.policy {
            Some(policy) => format!("home {home} and policy {policy}"),
            None => format!("home {home}"),
        }
    }

    /// Returns the program and its arguments. `event` is for an app whose payload does not name the event.
    pub(super) fn to_words(&self, app: HookApp, event: Option<&str>) -> Vec<String> {
        let mode = self.is_enforced.then_some("enforced");
        let options = [
            ("--event", event),
            ("--home", self.home.as_deref()),
            ("--policy", self.policy.as_deref()),
            ("--mode", mode),
        ];
        let mut words = vec![self.program.as_str(), "hook", app.id()];
        for (option, value) in options {
            if let Some(value) = value {
                words.extend([option, value]);
            }
        }
        words.into_iter().map(str::to_owned).collect()
    }

    /// Reads the words of a call of `melra hook`, whatever the program is named. Returns `None` for other words.
    pub(super) fn from_words(words: &[String]) -> Option<Self> {
        let [program, subcommand, app, options @ ..] = words else { return None };
        if subcommand != "hook" || HookApp::from_str(app, false).is_err() {
            return None;
        }
        let mut settings = Self { program: program.clone(), ..Self::default() };
        let mut options = options.iter().map(String::as_str);
        while let Some(word) = options.next() {
            let (option, value) = word.split_once('=').or_else(|| Some((word, options.next()?)))?;
            match option {
                "--event" => {}
                "--home" => settings.home = Some(value.to_owned()),
                "--policy" => settings.policy = Some(value.to_owned()),
                "--mode" => settings.is_enforced = value.eq_ignore_ascii_case("enforced"),
                _ => return None,
            }
        }
        Some(settings)
    }

    /// Reads a hook's shell command. Returns `None` unless all that it does is to run `melra hook`, with a fallback.
    pub(super) fn from_command(command: &str) -> Option<Self> {
        let words = shell_words::split(command).ok()?;
        let call_length = words.iter().position(|word| word == "||").unwrap_or(words.len());
        let (call, fallback) = words.split_at(call_length);
        let settings = Self::from_words(call)?;
        let is_named_melra = Path::new(&settings.program).file_name().is_some_and(|name| name == "melra");
        let has_marker = fallback.iter().any(|word| word.starts_with(MARKER));
        (is_named_melra || has_marker).then_some(settings)
    }
}

/// Returns a command that stops the app's call unless `words` run and exit with 0. It uses only the shell's built-ins.
///
/// Most apps go ahead on any exit code but 2. With 2, MELRA has given its own reason already.
pub(super) fn blocking_command(app: HookApp, words: &[String], hook_file: &Path) -> String {
    let message = format!(
        "{MARKER} stopped this call because its hook is missing or crashed. Tell the user to reinstall melra and run \
         its setup again, or to delete the hooks that name melra from {}",
        hook_file.display()
    );
    let print = |text: &str| format!("printf '%s\\n' {}", quote(text));
    let mut explain = format!("{} >&2", print(&message));
    if app == HookApp::Copilot {
        // Copilot tells its model a reason from stdout, but not one from stderr.
        let denial = json!({"permissionDecision": "deny", "permissionDecisionReason": message});
        explain = format!("{{ {explain}; {}; }}", print(&denial.to_string()));
    }
    format!("{} || {{ [ $? -eq 2 ] || {explain}; exit 2; }}", join(words))
}

/// Returns a command that always exits with 0, since 2 would erase a prompt or keep the agent from stopping.
pub(super) fn non_blocking_command(words: &[String]) -> String {
    format!("{} || : {MARKER} never blocks this event", join(words))
}

fn join(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

/// Quotes `text`, if need be, as one word of any POSIX shell.
fn quote(text: &str) -> Cow<'_, str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-".contains(letter);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    // Some apps fill in `$NAME` before a shell sees the quotes, so each `$` is parted from what follows it.
    format!("'{}'", text.replace('\'', r"'\''").replace('$', "$''")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_stay_as_they_were_released() {
        let settings =
            HookSettings { program: "/my bin/melra".into(), home: Some("/h".into()), ..HookSettings::default() };
        let words = settings.to_words(HookApp::Codex, None);
        assert_eq!(
            non_blocking_command(&words),
            "'/my bin/melra' hook codex --home /h || : MELRA never blocks this event"
        );
        assert_eq!(
            blocking_command(HookApp::Codex, &words, Path::new("/c/hooks.json")),
            "'/my bin/melra' hook codex --home /h || { [ $? -eq 2 ] || printf '%s\\n' 'MELRA stopped this call because \
             its hook is missing or crashed. Tell the user to reinstall melra and run its setup again, or to delete \
             the hooks that name melra from /c/hooks.json' >&2; exit 2; }"
        );
    }

    #[test]
    fn only_a_command_that_just_runs_melra_is_taken_for_its_hook() {
        for (command, is_recognised) in [
            ("melra hook claude", true),
            ("/old/melra hook codex --home=/h || exit 2", true),
            ("/opt/renamed hook codex --home /h || : MELRA never blocks this event", true),
            ("/opt/other hook codex --home /h || true", false),
            ("/opt/melra-notify hook codex", false),
            ("melra hook codex && notify", false),
            ("melra log --since 1h", false),
            ("echo melra hook codex", false),
            ("melra hook 'codex", false),
            ("", false),
        ] {
            assert_eq!(HookSettings::from_command(command).is_some(), is_recognised, "{command}");
        }
    }
}
