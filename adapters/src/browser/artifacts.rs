//! Stores the files that the browser produces, screenshots and downloads, under `MELRA_HOME/artifacts`.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chromiumoxide::cdp::browser_protocol::page::{CaptureScreenshotParams, Viewport};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{
    blocking::run_blocking,
    error::{Error, Result},
    folders::create_private_folder,
    results::{ActionDetails, ActionResult, Artifact},
    running_action::RunningAction,
    state::{Tab, VIEWPORT_WIDTH},
};

/// The greatest height, in pixels, that the browser draws in one piece.
const MAX_SCREENSHOT_HEIGHT: f64 = 16_384.0;
const MAX_FILE_NAME_BYTES: usize = 120;

/// Makes a file name that a page suggested safe to use. A long name keeps its end, which says the file's type.
fn sanitize_file_name(name: &str) -> String {
    let name = name.replace(|character: char| !character.is_alphanumeric() && !".-_".contains(character), "_");
    let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_FILE_NAME_BYTES));
    name[start..].into()
}

/// Writes `content` to a new file, which appears whole or not at all. This blocks until the file is on disk.
fn write_artifact(folder: PathBuf, name: String, mut content: impl Read) -> io::Result<Artifact> {
    create_private_folder(&folder)?;
    let mut staged = NamedTempFile::new_in(&folder)?;
    let mut hash = Sha256::new();
    let mut size = 0;
    let mut buffer = vec![0; 1 << 16];
    while let read @ 1.. = content.read(&mut buffer)? {
        staged.write_all(&buffer[..read])?;
        hash.update(&buffer[..read]);
        size += read as u64;
    }

    staged.as_file().sync_data()?;
    let path = folder.join(name);
    staged.persist(&path)?;
    File::open(folder)?.sync_all()?;
    Ok(Artifact { path: path.to_string_lossy().into(), size, sha256: hex::encode(hash.finalize()) })
}

impl RunningAction<'_> {
    /// Stores `content` under the task's id and `name`, and returns once it is on disk.
    pub(super) async fn save_artifact(&self, name: &str, content: impl Read + Send + 'static) -> Result<Artifact> {
        let folder = self.context.home.join("artifacts");
        let name = format!("{}-{}", self.task, sanitize_file_name(name));
        run_blocking(move || Ok(write_artifact(folder, name, content)?)).await
    }

    pub(super) async fn screenshot(&self, tab: &Tab, full_page: bool) -> Result<ActionResult> {
        let main = self.frames_at_required_url(tab).await?.main;
        let mut capture = CaptureScreenshotParams::default();
        if full_page {
            let height = main.call_script::<f64>("height", ()).await?.clamp(1.0, MAX_SCREENSHOT_HEIGHT);
            capture.clip = Some(Viewport { x: 0.0, y: 0.0, width: VIEWPORT_WIDTH as f64, height, scale: 1.0 });
            capture.capture_beyond_viewport = Some(true);
        }
        let encoded = String::from(main.client.call(capture).await?.data);
        let png: Arc<[u8]> =
            BASE64_STANDARD.decode(encoded).map_err(|error| Error::CallFailed(error.to_string()))?.into();

        let title = main.call_script("title", ()).await?;
        let artifact = self.save_artifact("screenshot.png", io::Cursor::new(png.clone())).await?;
        let details = ActionDetails::Captured { captured: true, artifact, url: main.document.url(), title };
        Ok(ActionResult { png: Some(png), ..details.into() })
    }
}
