//! The questions of `melra setup` on a terminal. Nothing is written until all are answered.

use std::path::Path;

use melra_core::policy::{Policy, commands};

use super::{
    Choice,
    apps::{APPS, App, Places},
};
use crate::{
    failure::Failure,
    terminal::{notice, prompt::line_unless_ended},
};

/// The files that mark a kind of project, and the commands that it is built and tested with.
const PROJECTS: &[(&[&str], &[&str])] = &[
    (&["Cargo.toml"], &["cargo"]),
    (&["pyproject.toml", "setup.py", "requirements.txt"], &["python", "python3"]),
    (&["go.mod", "go.work"], &["go"]),
    (&["Makefile", "makefile", "GNUmakefile"], &["make"]),
];

/// `policy_file` is the one that exists already.
pub(super) async fn ask(places: &Places, policy: &Policy, policy_file: Option<&Path>) -> Result<Choice, Failure> {
    notice(&format!("Workspace: {}\n", policy.workspace.display()));
    let app = pick(places).await?;
    let write = match app.file(places) {
        Some(file) => {
            notice(&format!("\n{} keeps its MCP servers in {}", app.name, file.display()));
            agrees("Write MELRA's entry there?").await?
        }
        None => false,
    };
    let tools = unlisted_tools(policy);
    if tools.is_empty() {
        return Ok(Choice { app, write, tools });
    }
    notice(&format!("\nThis project uses {}, which the policy does not list.", tools.join(", ")));
    let accepted = match policy_file {
        Some(file) => {
            notice(&format!("To let agents ask to run them, add them to allowedCommands in {}", file.display()));
            false
        }
        None => agrees("Let agents run them, each time with your approval?").await?,
    };
    Ok(Choice { app, write, tools: if accepted { tools } else { Vec::new() } })
}

async fn pick(places: &Places) -> Result<App, Failure> {
    let mut apps: Vec<_> = APPS.iter().map(|app| (*app, app.detected(places))).collect();
    apps.sort_by_key(|(_, reason)| reason.is_none());
    let detected = apps.iter().filter(|(_, reason)| reason.is_some()).count();
    let label = |at: usize, app: &App| format!("{:>4}. {}", at + 1, app.name);
    if detected > 0 {
        notice("Found here");
    }
    for (at, (app, reason)) in apps.iter().enumerate().take(detected) {
        notice(&format!("{:26} {}", label(at, app), reason.as_deref().unwrap_or_default()));
    }
    notice(if detected > 0 { "Other apps" } else { "Apps" });
    // Three abreast, so that the detected ones stay on a small screen.
    let others: Vec<_> = apps.iter().enumerate().skip(detected).map(|(at, (app, _))| label(at, app)).collect();
    for row in others.chunks(3) {
        notice(row.iter().map(|label| format!("{label:26}")).collect::<String>().trim_end());
    }
    let lead = format!("\nWhich app? A number or a name{}: ", if detected > 0 { " [1]" } else { "" });
    loop {
        let typed = answer(&lead).await?;
        let number = if typed.is_empty() && detected > 0 { Some(1) } else { typed.parse::<usize>().ok() };
        let by_number = number.and_then(|number| apps.get(number.checked_sub(1)?)).map(|(app, _)| *app);
        let by_name = || APPS.iter().find(|app| app.name.eq_ignore_ascii_case(&typed)).copied();
        match by_number.or_else(|| App::named(&typed)).or_else(by_name) {
            Some(app) => return Ok(app),
            None => notice(&format!("Type a number from 1 to {}, or a name such as cursor.", apps.len())),
        }
    }
}

fn unlisted_tools(policy: &Policy) -> Vec<&'static str> {
    let used = PROJECTS.iter().filter(|(marks, _)| marks.iter().any(|mark| policy.workspace.join(mark).is_file()));
    let tools = used.flat_map(|(_, tools)| tools.iter().copied());
    tools.filter(|tool| !commands::is_allowed(tool, &policy.rules.allowed_commands)).collect()
}

async fn agrees(question: &str) -> Result<bool, Failure> {
    loop {
        match answer(&format!("{question} [Y/n] ")).await?.as_str() {
            "" | "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => {}
        }
    }
}

async fn answer(lead: &str) -> Result<String, Failure> {
    match line_unless_ended(lead).await {
        Ok(Some(line)) => Ok(line.to_lowercase()),
        Ok(None) | Err(Failure::Interrupted { .. }) => {
            notice("");
            Err(Failure::Interrupted { code: 130, advice: "nothing was written".into() })
        }
        Err(failure) => Err(failure),
    }
}
