//! The `upload` action: hands copies of workspace files to a page.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path, PathBuf},
};

use chromiumoxide::cdp::browser_protocol::dom::SetFileInputFilesParams;
use melra_core::operation::browser::Target;

use super::{
    blocking::run_blocking,
    error::{Error, Result},
    folders::create_private_folder,
    running_action::RunningAction,
    state::{BrowserState, FileChooser},
    targets::PageInteraction,
    timeouts::PAGE_RESPONSE_TIMEOUT,
};
use crate::resolve_links;

/// Which files may be uploaded.
struct UploadRules {
    workspace: PathBuf,
    /// Whether a file must lie in the workspace.
    is_confined: bool,
    /// MELRA's own files and folders, which may not be uploaded.
    reserved: Vec<PathBuf>,
    /// The folder of screenshots and downloads. Its files are not refused as reserved, though it lies in MELRA's home.
    artifacts: PathBuf,
    max_bytes: u64,
}

impl UploadRules {
    /// Checks the file at `path`, copies it into `folder`, and returns the copy's path. This blocks on the file system.
    ///
    /// The browser gets a copy because it reads a file only when its form is sent, and by then the path could lead to
    /// another file.
    fn copy_if_allowed(&self, path: &str, folder: &Path) -> Result<String> {
        let named = self.workspace.join(path);
        let real = resolve_links(&named);
        let has_parent_component = real.components().any(|part| part == Component::ParentDir);
        if self.is_confined && (has_parent_component || !real.starts_with(&self.workspace)) {
            return Err(Error::UploadOutsideWorkspace);
        }
        if !real.starts_with(&self.artifacts) && self.reserved.iter().any(|reserved| real.starts_with(reserved)) {
            return Err(Error::UploadReserved);
        }

        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&real)?;
        if !file.metadata()?.is_file() {
            return Err(Error::UploadNotRegularFile);
        }
        let name = named.file_name().ok_or(Error::UploadNotRegularFile)?;
        // A folder on the way may have become a link since the path was resolved.
        if real.canonicalize()? != real {
            return Err(Error::UploadOutsideWorkspace);
        }

        create_private_folder(folder)?;
        let copy = folder.join(name);
        let copied_bytes = io::copy(&mut file.take(self.max_bytes.saturating_add(1)), &mut File::create(&copy)?)?;
        if copied_bytes > self.max_bytes {
            std::fs::remove_file(copy)?;
            return Err(Error::UploadTooLarge(self.max_bytes));
        }
        Ok(copy.to_string_lossy().into())
    }
}

/// Copies the files into the browser's scratch folder, and returns the paths of the copies.
async fn copy_for_upload(action: &RunningAction<'_>, paths: &[String]) -> Result<Vec<String>> {
    let context = action.context.clone();
    let workspace = action.policy.workspace.clone();
    // `unhinged` is the unsafe-local mode, in which a file from outside the workspace may be uploaded too.
    let is_confined = !action.policy.rules.unhinged;
    let max_bytes = action.policy.rules.max_file_bytes;
    let folder = action.session.scratch.path().join(action.task.to_string());
    let paths = paths.to_vec();

    run_blocking(move || {
        let reserved = context.reserved_paths();
        let artifacts = context.home.join("artifacts");
        let rules = UploadRules { workspace, is_confined, reserved, artifacts, max_bytes };

        let mut copies = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            // Each copy has its own folder, since two files may have the same name.
            copies.push(rules.copy_if_allowed(path, &folder.join(index.to_string()))?);
        }
        Ok(copies)
    })
    .await
}

impl PageInteraction<'_> {
    /// Gives the files to `target` if it is a file input. Any other target is clicked, and must then ask for files.
    pub(super) async fn upload(&mut self, target: &Target, paths: &[String]) -> Result<()> {
        let action = self.action;
        let copies = copy_for_upload(action, paths).await?;
        let (frame, is_file_input) = self.wait_until_ready::<bool>(target, "takesFiles", copies.len()).await?;

        let mut set_files = SetFileInputFilesParams::new(copies);
        let receiver = if is_file_input {
            set_files.object_id = Some(frame.chosen_element().await?);
            frame.client
        } else {
            let chooser = self.click_to_open_file_chooser(target).await?;
            set_files.backend_node_id = Some(chooser.input);
            action.browser.for_session(&chooser.session)
        };
        action.input.track(receiver.call(set_files)).await?;
        Ok(())
    }

    async fn click_to_open_file_chooser(&mut self, target: &Target) -> Result<FileChooser> {
        self.action.session.state.send_modify(|state| state.file_chooser = None);
        self.click(target).await?;
        let find_chooser = |state: &BrowserState| state.file_chooser.clone();
        self.action.wait_for_state(PAGE_RESPONSE_TIMEOUT, "the target asked for no file", find_chooser).await
    }
}
