//! The files that the browser makes, under `MELRA_HOME/artifacts`.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chromiumoxide::cdp::browser_protocol::page::{CaptureScreenshotParams, Viewport};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{
    blocking,
    error::{Error, Result},
    events::{Tab, WIDTH},
    launch::private_folder,
    results::Facts,
    turn::Turn,
};

/// The most that the browser draws in one piece.
const TALLEST: f64 = 16_384.0;

#[derive(Serialize)]
pub(super) struct Artifact {
    path: String,
    size: u64,
    sha256: String,
}

/// A page suggests the name, so only what is harmless in one is kept. The end says the type.
fn harmless(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_alphanumeric() && !".-_".contains(letter), "_");
    name[name.ceil_char_boundary(name.len().saturating_sub(120))..].into()
}

fn store(folder: PathBuf, name: String, mut content: impl Read) -> io::Result<Artifact> {
    private_folder(&folder)?;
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

impl Turn<'_> {
    /// Returns once it is on disk.
    pub(super) async fn keep(&self, name: &str, content: impl Read + Send + 'static) -> Result<Artifact> {
        let folder = self.surroundings.home.join("artifacts");
        let name = format!("{}-{}", self.task, harmless(name));
        blocking(move || Ok(store(folder, name, content)?)).await
    }

    pub(super) async fn screenshot(&self, tab: &Tab, full_page: bool) -> Result<(Facts, Arc<[u8]>)> {
        let main = self.enter(tab).await?.main;
        let mut capture = CaptureScreenshotParams::default();
        if full_page {
            let height = main.ask::<f64>("height", ()).await?.clamp(1.0, TALLEST);
            capture.clip = Some(Viewport { x: 0.0, y: 0.0, width: WIDTH as f64, height, scale: 1.0 });
            capture.capture_beyond_viewport = Some(true);
        }
        let encoded = String::from(main.link.call(capture).await?.data);
        let png: Arc<[u8]> = BASE64_STANDARD.decode(encoded).map_err(|error| Error::Call(error.to_string()))?.into();
        let title = main.ask("title", ()).await?;
        let artifact = self.keep("screenshot.png", io::Cursor::new(png.clone())).await?;
        Ok((Facts::Captured { captured: true, artifact, url: main.document.url(), title }, png))
    }
}
