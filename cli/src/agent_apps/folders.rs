//! Finds the folders in which agent apps keep their settings, and programs on `PATH`.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

use crate::{environment::path_variable, setup_error::SetupError};

/// The folders from which the path of every app's configuration file is derived.
pub(crate) struct BaseFolders {
    pub(super) user_home: PathBuf,
    pub(super) workspace: PathBuf,
}

impl BaseFolders {
    pub(crate) fn new(workspace: &Path) -> Result<Self, SetupError> {
        Ok(Self { user_home: env::home_dir().ok_or(SetupError::UserHomeUnknown)?, workspace: workspace.into() })
    }

    /// Returns the folder that `variable` names, or else the folder `default` in the user's home.
    pub(super) fn variable_or(&self, variable: &str, default: &str) -> PathBuf {
        path_variable(variable).unwrap_or_else(|| self.user_home.join(default))
    }

    pub(super) fn xdg_config(&self) -> PathBuf {
        self.variable_or("XDG_CONFIG_HOME", ".config")
    }

    /// Returns the file `preferred` in the XDG configuration folder, unless only `alternative` exists there.
    pub(super) fn xdg_config_file(&self, preferred: &str, alternative: &str) -> PathBuf {
        choose_existing(self.xdg_config().join(preferred), self.xdg_config().join(alternative))
    }

    /// Returns the folder in which desktop apps keep their settings on this platform.
    pub(super) fn application_support(&self) -> PathBuf {
        if cfg!(target_os = "macos") { self.user_home.join("Library/Application Support") } else { self.xdg_config() }
    }

    pub(super) fn amp_config(&self) -> PathBuf {
        path_variable("AMP_SETTINGS_FILE")
            .unwrap_or_else(|| self.xdg_config_file("amp/settings.json", "amp/settings.jsonc"))
    }

    /// Returns the file in Cline's data folder, unless only that of its VS Code extension exists.
    pub(super) fn cline_config(&self) -> PathBuf {
        const SETTINGS_FILE: &str = "settings/cline_mcp_settings.json";
        let data =
            path_variable("CLINE_DATA_DIR").unwrap_or_else(|| self.variable_or("CLINE_DIR", ".cline").join("data"));
        let shared_file = path_variable("CLINE_MCP_SETTINGS_PATH").unwrap_or_else(|| data.join(SETTINGS_FILE));
        let extension_folder = self.application_support().join("Code/User/globalStorage/saoudrizwan.claude-dev");
        choose_existing(shared_file, extension_folder.join(SETTINGS_FILE))
    }

    pub(super) fn goose_config(&self) -> PathBuf {
        let folder = match path_variable("GOOSE_PATH_ROOT") {
            Some(root) if root.is_absolute() => root.join("config"),
            _ => self.xdg_config().join("goose"),
        };
        folder.join("config.yaml")
    }

    pub(super) fn openclaw_config(&self) -> PathBuf {
        let state_folder = path_variable("OPENCLAW_STATE_DIR")
            .unwrap_or_else(|| self.variable_or("OPENCLAW_HOME", "").join(".openclaw"));
        path_variable("OPENCLAW_CONFIG_PATH").unwrap_or_else(|| state_folder.join("openclaw.json"))
    }

    pub(super) fn lm_studio_config(&self) -> PathBuf {
        self.lm_studio_home().join("mcp.json")
    }

    /// Returns the folder that LM Studio's pointer file names, or else whichever of its two default folders is in use.
    fn lm_studio_home(&self) -> PathBuf {
        let pointer_file = self.user_home.join(".lmstudio-home-pointer");
        if pointer_file.is_file()
            && let Ok(text) = fs::read_to_string(pointer_file)
        {
            let folder = PathBuf::from(text.trim_start_matches('\u{feff}').trim());
            if folder.is_absolute() {
                return folder;
            }
        }
        let cache_folder = self.user_home.join(".cache/lm-studio");
        if cache_folder.exists() { cache_folder } else { self.user_home.join(".lmstudio") }
    }
}

/// Returns `preferred`, unless only `alternative` exists.
fn choose_existing(preferred: PathBuf, alternative: PathBuf) -> PathBuf {
    if !preferred.exists() && alternative.exists() { alternative } else { preferred }
}

pub(crate) fn is_executable_file(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

pub(crate) fn is_on_path(program: &str) -> bool {
    let Some(search_path) = env::var_os("PATH") else { return false };
    env::split_paths(&search_path).any(|folder| is_executable_file(&folder.join(program)))
}
