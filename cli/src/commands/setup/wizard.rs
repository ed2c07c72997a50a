//! The questions of `melra setup` on a terminal. Nothing is written until all are answered.

use std::path::Path;

use super::apps::{APPS, App, Places};
use crate::{
    failure::Failure,
    terminal::{notice, prompt::line_unless_ended},
};

/// The app, and whether to write its file.
pub(super) async fn choose_app(places: &Places, workspace: &Path) -> Result<(App, bool), Failure> {
    notice(&format!("Workspace: {}\n", workspace.display()));
    let app = pick(places).await?;
    let Some(file) = app.file(places) else { return Ok((app, false)) };
    notice(&format!("\n{} keeps its MCP servers in {}", app.name, file.display()));
    Ok((app, agrees("Write MELRA's entry there?").await?))
}

/// Whether a new policy is to list the project's `tools`.
pub(super) async fn offer_tools(tools: &[&str]) -> Result<bool, Failure> {
    notice(&format!("\nThis project uses {}, which the policy does not list.", tools.join(", ")));
    agrees("Let agents run them, each time with your approval?").await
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
