//! Reads the screen's text with tesseract, for windows that have no accessibility tree.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::Stdio,
};

use rustix::fs::{Access, access};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{
    elements::{Element, Rect, to_label},
    error::ComputerError,
    screenshot::Screenshot,
};
use crate::resolve_links;

/// What the user is told when tesseract cannot be found.
pub(super) const INSTALL_ADVICE: &str = "tesseract is not on PATH; install tesseract-ocr to find text in any window";
/// Words that tesseract is less sure of than this are left out.
const MIN_CONFIDENCE: f64 = 0.3;
/// Text on a screen is too small for tesseract, so a screen of up to this many pixels is doubled in size.
const MAX_PIXELS_TO_ENLARGE: usize = 2560 * 1600;

/// An installed copy of the tesseract program.
pub(super) struct Tesseract {
    executable: PathBuf,
}

/// A recognised word, or several neighbouring words of one line.
struct Phrase {
    /// Tesseract's numbers for the block, the paragraph and the line, which together identify the line.
    line_id: [u32; 3],
    rect: Rect,
    /// The confidence of the least certain word, from 0 to 1.
    confidence: f64,
    text: String,
}

impl Tesseract {
    /// Looks for tesseract on `PATH`. The agent can write to the workspace, so a program there does not count.
    pub(super) fn find(workspace: &Path) -> Option<Self> {
        let is_outside_workspace =
            |path: &Path| !path.starts_with(workspace) && !resolve_links(path).starts_with(workspace);
        for folder in env::split_paths(&env::var_os("PATH")?) {
            if !folder.is_absolute() || !is_outside_workspace(&folder) {
                continue;
            }
            let executable = resolve_links(&folder.join("tesseract"));
            if is_outside_workspace(&executable) && executable.is_file() && access(&executable, Access::EXEC_OK).is_ok()
            {
                return Some(Self { executable });
            }
        }
        None
    }

    /// Returns each phrase of `screenshot` as an element with the role `text`.
    pub(super) async fn recognise(&self, screenshot: &Screenshot) -> Result<Vec<Element>, ComputerError> {
        let pixel_count = screenshot.rgb.len() / 3;
        let scale = if pixel_count <= MAX_PIXELS_TO_ENLARGE { 2 } else { 1 };
        let image = encode_pgm(screenshot, scale);

        let output = self.run(image).await.map_err(|error| ComputerError::os("running tesseract", &error))?;
        if !output.status.success() {
            let advice =
                format!("tesseract ended with {}; check that `tesseract --list-langs` shows eng", output.status);
            return Err(ComputerError::unavailable("ocr", advice));
        }
        Ok(parse_elements(&String::from_utf8_lossy(&output.stdout), scale.into()))
    }

    /// Runs tesseract on `image`. Its stdout is a table of tab-separated values.
    async fn run(&self, image: Vec<u8>) -> io::Result<std::process::Output> {
        let mut child = Command::new(&self.executable)
            // Mode 11 finds scattered text, and assumes no columns.
            .args(["stdin", "stdout", "--psm", "11", "-c", "tessedit_create_tsv=1"])
            .env_clear()
            .envs(env::var_os("TESSDATA_PREFIX").map(|folder| ("TESSDATA_PREFIX", folder)))
            // Without this, tesseract starts threads of its own for each image.
            .env("OMP_THREAD_LIMIT", "1")
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;

        let stdin = child.stdin.take();
        let write_image = async move {
            if let Some(mut stdin) = stdin {
                // If tesseract stops reading, its exit status tells why.
                let _ = stdin.write_all(&image).await;
            }
        };
        let ((), output) = tokio::join!(write_image, child.wait_with_output());
        output
    }
}

/// Encodes `screenshot` as a greyscale PGM file, enlarged `scale` times in each direction.
fn encode_pgm(screenshot: &Screenshot, scale: u8) -> Vec<u8> {
    let width = usize::from(screenshot.width.max(1));
    let height = usize::from(screenshot.height);
    let scale = usize::from(scale);

    let mut image = format!("P5 {} {} 255\n", width * scale, height * scale).into_bytes();
    image.reserve(width * height * scale * scale);
    for row in screenshot.rgb.chunks_exact(width * 3) {
        let row_start = image.len();
        for &[red, green, blue] in row.as_chunks().0 {
            // These are the usual weights for brightness (ITU-R BT.601), in 256ths.
            let grey = (77 * u32::from(red) + 150 * u32::from(green) + 29 * u32::from(blue)) >> 8;
            image.resize(image.len() + scale, grey as u8);
        }
        for _ in 1..scale {
            image.extend_from_within(row_start..row_start + width * scale);
        }
    }
    image
}

/// Turns tesseract's table into elements, joining neighbouring words. `scale` is how much the image was enlarged.
fn parse_elements(table: &str, scale: i32) -> Vec<Element> {
    let mut phrases: Vec<Phrase> = Vec::new();
    let words = table.lines().filter_map(|row| parse_word(row, scale));
    for word in words.filter(|word| word.confidence >= MIN_CONFIDENCE) {
        match phrases.last_mut() {
            Some(phrase) if phrase.is_continued_by(&word) => phrase.append(&word),
            _ => phrases.push(word),
        }
    }
    phrases.into_iter().map(Phrase::into_element).collect()
}

/// Parses one row of tesseract's table. Returns `None` unless the row describes a word, which is level 5.
fn parse_word(row: &str, scale: i32) -> Option<Phrase> {
    let cells: Vec<_> = row.split('\t').collect();
    let ["5", _page, block, paragraph, line, _word, x, y, width, height, percent, text] = cells[..] else {
        return None;
    };
    // A border or an icon is often read as punctuation.
    if !text.contains(char::is_alphanumeric) {
        return None;
    }

    let to_pixels = |cell: &str| Some(i32::from(cell.parse::<u16>().ok()?) / scale);
    Some(Phrase {
        line_id: [block.parse().ok()?, paragraph.parse().ok()?, line.parse().ok()?],
        rect: Rect { x: to_pixels(x)?, y: to_pixels(y)?, width: to_pixels(width)?, height: to_pixels(height)? },
        confidence: percent.parse::<f64>().ok()?.floor() / 100.0,
        text: text.into(),
    })
}

impl Phrase {
    /// Whether `next` belongs to this phrase. A gap that is wider than the text is high separates two controls.
    fn is_continued_by(&self, next: &Self) -> bool {
        let gap = next.rect.x - (self.rect.x + self.rect.width);
        self.line_id == next.line_id && gap.abs() < self.rect.height.max(next.rect.height)
    }

    /// Adds the word `next` at the end, and widens the rectangle to cover it.
    fn append(&mut self, next: &Self) {
        let first = self.rect;
        let last = next.rect;
        let top = first.y.min(last.y);
        let bottom = (first.y + first.height).max(last.y + last.height);
        self.rect = Rect { x: first.x, y: top, width: last.x + last.width - first.x, height: bottom - top };
        self.confidence = self.confidence.min(next.confidence);
        self.text.extend([" ", &next.text]);
    }

    fn into_element(self) -> Element {
        Element { role: "text", name: to_label(&self.text), rect: self.rect, confidence: Some(self.confidence) }
    }
}
