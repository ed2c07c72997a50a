//! Hands workspace files to a page.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path, PathBuf},
};

use chromiumoxide::cdp::browser_protocol::dom::SetFileInputFilesParams;
use melra_core::operation::browser::Target;

use super::{
    blocking,
    error::{Error, Result},
    launch::private_folder,
    targets::Search,
    turn::TIME_TO_ANSWER,
};
use crate::resolved;

struct Bounds {
    workspace: PathBuf,
    is_confined: bool,
    reserved: Vec<PathBuf>,
    artifacts: PathBuf,
    max_bytes: u64,
}

impl Bounds {
    /// The browser reads a file only when its form is sent, by when the path could lead elsewhere. So it gets a copy.
    fn copy(&self, path: &str, folder: &Path) -> Result<String> {
        let named = self.workspace.join(path);
        let real = resolved(&named);
        let climbs = real.components().any(|part| part == Component::ParentDir);
        if self.is_confined && (climbs || !real.starts_with(&self.workspace)) {
            return Err(Error::UploadOutside);
        }
        if !real.starts_with(&self.artifacts) && self.reserved.iter().any(|reserved| real.starts_with(reserved)) {
            return Err(Error::UploadReserved);
        }
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&real)?;
        let (Some(name), true) = (named.file_name(), file.metadata()?.is_file()) else {
            return Err(Error::UploadNotRegular);
        };
        // A folder on the way may have become a link since.
        if real.canonicalize()? != real {
            return Err(Error::UploadOutside);
        }
        private_folder(folder)?;
        let copy = folder.join(name);
        if io::copy(&mut file.take(self.max_bytes.saturating_add(1)), &mut File::create(&copy)?)? > self.max_bytes {
            std::fs::remove_file(copy)?;
            return Err(Error::UploadTooLarge(self.max_bytes));
        }
        Ok(copy.to_string_lossy().into())
    }
}

impl Search<'_> {
    pub(super) async fn upload(&mut self, target: &Target, paths: &[String]) -> Result<()> {
        let turn = self.turn;
        let bounds = Bounds {
            workspace: turn.policy.workspace.clone(),
            is_confined: !turn.policy.rules.unhinged,
            reserved: turn.surroundings.reserved_paths(),
            artifacts: turn.surroundings.home.join("artifacts"),
            max_bytes: turn.policy.rules.max_file_bytes,
        };
        let folder = turn.session.scratch.path().join(turn.task.to_string());
        let paths = paths.to_vec();
        let files: Vec<String> = blocking(move || {
            paths.iter().enumerate().map(|(index, path)| bounds.copy(path, &folder.join(index.to_string()))).collect()
        })
        .await?;

        let (frame, is_input) = self.ready::<bool>(target, "takesFiles", files.len()).await?;
        let mut files = SetFileInputFilesParams::new(files);
        let receiver = if is_input {
            files.object_id = Some(frame.chosen().await?);
            frame.link
        } else {
            turn.session.scene.send_modify(|scene| scene.chooser = None);
            self.click(target).await?;
            let (session, input) =
                turn.observe(TIME_TO_ANSWER, "the target asked for no file", |scene| scene.chooser.clone()).await?;
            files.backend_node_id = Some(input);
            turn.browser.to(&session)
        };
        turn.input.send(receiver.call(files)).await.map(drop)
    }
}
