//! Holds an image of the screen, encodes it as PNG, and saves it as an artifact.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use melra_core::id::TaskId;
use tempfile::NamedTempFile;

use super::error::ComputerError;

/// An uncompressed image of the whole screen.
pub(super) struct Screenshot {
    pub width: u16,
    pub height: u16,
    /// The pixels, row after row, at three bytes each.
    pub rgb: Vec<u8>,
}

impl Screenshot {
    pub(super) fn encode_png(&self) -> Result<Vec<u8>, ComputerError> {
        let mut bytes = Vec::new();
        self.write_png(&mut bytes).map_err(|error| ComputerError::unavailable("screenshot", error.to_string()))?;
        Ok(bytes)
    }

    fn write_png(&self, destination: impl Write) -> Result<(), png::EncodingError> {
        let mut encoder = png::Encoder::new(destination, self.width.into(), self.height.into());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Balanced);

        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.rgb)?;
        writer.finish()
    }
}

/// Saves `png` in the home's `artifacts` folder, and returns its path.
///
/// The file appears whole or not at all, and only its owner can read it.
pub(super) fn save_artifact(home: &Path, task: TaskId, png: &[u8]) -> io::Result<PathBuf> {
    let folder = home.join("artifacts");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;

    let path = folder.join(format!("desktop-{task}.png"));
    let mut file = NamedTempFile::new_in(&folder)?;
    file.write_all(png)?;
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(path)
}
