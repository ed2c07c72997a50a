//! A picture of the screen, and keeping it as an artifact.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use melra_core::id::TaskId;
use tempfile::NamedTempFile;

use super::error::Error;

pub(super) struct Picture {
    pub width: u16,
    pub height: u16,
    /// Three bytes a pixel, row after row.
    pub rgb: Vec<u8>,
}

impl Picture {
    pub(super) fn png(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.width.into(), self.height.into());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Balanced);
        let written = encoder.write_header().and_then(|mut writer| {
            writer.write_image_data(&self.rgb)?;
            writer.finish()
        });
        written.map_err(|error| Error::Lacks("screenshot", error.to_string()))?;
        Ok(bytes)
    }
}

/// The file appears whole or not at all, and only its owner can read it.
pub(super) fn keep(home: &Path, task: TaskId, png: &[u8]) -> io::Result<PathBuf> {
    let folder = home.join("artifacts");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let path = folder.join(format!("desktop-{task}.png"));
    let mut file = NamedTempFile::new_in(&folder)?;
    file.write_all(png)?;
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(path)
}
