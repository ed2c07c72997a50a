//! The questions that `melra setup` asks on a terminal. Nothing is written until all are answered.

use std::path::Path;

use crate::{
    agent_apps::{
        app::App,
        catalog::{APPS, find_app_by_id},
        folders::BaseFolders,
    },
    commands::policy::replay,
    exit_code,
    failure::Failure,
    settings::Settings,
    terminal::{notice, prompt},
};

const MENU_COLUMN_WIDTH: usize = 26;
/// The apps that were not detected are listed side by side, so that the detected ones stay on a small screen.
const MENU_COLUMNS: usize = 3;

/// One app in the menu.
struct MenuItem {
    app: App,
    /// The sign by which the app seems to be installed, if there is one.
    detection: Option<String>,
}

/// Asks which app to connect, and whether to write its file.
pub(super) async fn choose_app(folders: &BaseFolders, workspace: &Path) -> Result<(App, bool), Failure> {
    notice(&format!("Workspace: {}\n", workspace.display()));
    let app = pick_from_menu(folders).await?;
    let Some(config_path) = app.config_path(folders) else { return Ok((app, false)) };
    notice(&format!("\n{} keeps its MCP servers in {}", app.name, config_path.display()));
    let write = confirm_default_yes("Write MELRA's entry there?").await?;
    Ok((app, write))
}

/// Offers to show what the policy would have said to the person's past sessions, if an app has kept any.
pub(super) async fn offer_replay(settings: &Settings) -> Result<(), Failure> {
    if !replay::has_transcripts() {
        return Ok(());
    }
    notice(
        "\n`melra policy replay` reads your past Claude Code and Codex sessions, runs nothing,\n\
         and counts the calls that MELRA would have passed, asked about or denied.",
    );
    if confirm_default_yes("Show that now?").await? {
        notice("");
        replay::print_replay_report(settings)?;
    }
    Ok(())
}

/// Asks whether to add hooks to the file at `hook_path`.
pub(super) async fn recommend_hooks(app: &App, hook_path: &Path) -> Result<bool, Failure> {
    notice(&format!(
        "\nWith hooks, {} keeps its own shell and file tools, and they get MELRA's\n\
         rules, receipts and undo in every project. A new policy is then \"auto\": you are\n\
         asked only about such things as a push or a secret.\n\
         The hooks go in {}",
        app.name,
        hook_path.display()
    ));
    confirm_default_yes("Add hooks (recommended)?").await
}

/// Asks whether a new policy is to have `"mutations": "auto"`.
pub(super) async fn recommend_auto() -> Result<bool, Failure> {
    notice(
        "\nWith \"mutations\": \"auto\", an agent edits files and runs commands unasked\n\
         where MELRA can sandbox and undo them. You are asked about the rest, such as\n\
         the network, a push or a secret. Otherwise you approve every change.",
    );
    confirm_default_yes("Use auto (recommended)?").await
}

/// Asks whether a new policy is to list the project's `tools`.
pub(super) async fn offer_to_allow_tools(tools: &[&str]) -> Result<bool, Failure> {
    notice(&format!("\nThis project uses {}, which the policy does not list.", tools.join(", ")));
    confirm_default_yes("Let agents run them, each time with your approval?").await
}

/// Lists the apps, the detected ones first, and asks until the person names one.
async fn pick_from_menu(folders: &BaseFolders) -> Result<App, Failure> {
    let mut menu: Vec<_> =
        APPS.iter().map(|app| MenuItem { app: *app, detection: app.detect_installation(folders) }).collect();
    menu.sort_by_key(|item| item.detection.is_none());
    let detected_count = menu.iter().filter(|item| item.detection.is_some()).count();
    show_menu(&menu, detected_count);

    let has_default = detected_count > 0;
    let question = format!("\nWhich app? A number or a name{}: ", if has_default { " [1]" } else { "" });
    loop {
        let answer = read_lowercase_answer(&question).await?;
        let answer = if answer.is_empty() && has_default { "1" } else { &answer };
        match find_chosen_app(&menu, answer) {
            Some(app) => return Ok(app),
            None => notice(&format!("Type a number from 1 to {}, or a name such as cursor.", menu.len())),
        }
    }
}

fn show_menu(menu: &[MenuItem], detected_count: usize) {
    let labels: Vec<_> = (1..).zip(menu).map(|(number, item)| format!("{number:>4}. {}", item.app.name)).collect();
    let (detected_labels, other_labels) = labels.split_at(detected_count);

    if detected_count > 0 {
        notice("Found here");
    }
    for (label, item) in detected_labels.iter().zip(menu) {
        notice(&format!("{label:MENU_COLUMN_WIDTH$} {}", item.detection.as_deref().unwrap_or_default()));
    }

    notice(if detected_count > 0 { "Other apps" } else { "Apps" });
    for row in other_labels.chunks(MENU_COLUMNS) {
        let line: String = row.iter().map(|label| format!("{label:MENU_COLUMN_WIDTH$}")).collect();
        notice(line.trim_end());
    }
}

/// Finds the app that `answer` gives by its number in the menu, by its id or by its name.
fn find_chosen_app(menu: &[MenuItem], answer: &str) -> Option<App> {
    if let Ok(number) = answer.parse::<usize>()
        && (1..=menu.len()).contains(&number)
    {
        return Some(menu[number - 1].app);
    }
    find_app_by_id(answer).or_else(|| APPS.iter().find(|app| app.name.eq_ignore_ascii_case(answer)).copied())
}

async fn confirm_default_yes(question: &str) -> Result<bool, Failure> {
    loop {
        match read_lowercase_answer(&format!("{question} [Y/n] ")).await?.as_str() {
            "" | "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => {}
        }
    }
}

/// Reads an answer. The end of input counts as an interruption, so that it is never taken for the default of yes.
async fn read_lowercase_answer(question: &str) -> Result<String, Failure> {
    match prompt::read_line(question).await {
        Ok(Some(line)) => Ok(line.to_lowercase()),
        Ok(None) | Err(Failure::Interrupted { .. }) => {
            notice("");
            Err(Failure::Interrupted { code: exit_code::SIGINT, advice: "nothing was written".into() })
        }
        Err(failure) => Err(failure),
    }
}
