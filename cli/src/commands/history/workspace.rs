//! Finds the workspace that a person means from a folder inside a repository, as git finds the repository.

use crate::{
    environment::path_variable,
    failure::Failure,
    session::{history_of, with_ledger},
    settings::Settings,
    terminal::notice,
};

/// Returns the settings for the nearest folder with a history, from the current one up to its repository's root.
///
/// A workspace that the environment or the policy names stays as it is.
pub(crate) async fn nearest_with_history(settings: Settings) -> Result<Settings, Failure> {
    let policy = settings.policy()?;
    let is_named = path_variable("MELRA_WORKSPACE").is_some() || policy.rules.workspace_root.is_some();
    let root_distance = policy.workspace.ancestors().position(|folder| folder.join(".git").exists());
    let Some(root_distance @ 1..) = root_distance.filter(|_| !is_named) else { return Ok(settings) };

    let found = with_ledger(&settings, async |ledger| {
        for folder in policy.workspace.ancestors().take(root_distance + 1) {
            let candidate = Settings { chosen_workspace: Some(folder.into()), ..settings.clone() };
            if let Ok(history) = history_of(&candidate, ledger)
                && !history.is_empty().await?
            {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    });
    let Some(folder) = found.await?.flatten().filter(|folder| *folder != policy.workspace) else { return Ok(settings) };
    notice(&format!("melra: using the workspace {}", folder.display()));
    Ok(Settings { chosen_workspace: Some(folder.into()), ..settings })
}
