//! Reads the screen's text with tesseract, for windows that have no accessibility tree.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::Stdio,
};

use rustix::fs::{Access, access};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{
    elements::{Area, Element, label},
    error::Error,
    picture::Picture,
};
use crate::resolved;

pub(super) const MISSING: &str = "tesseract is not on PATH; install tesseract-ocr to find text in any window";
const LEAST_CONFIDENCE: f64 = 0.3;
/// Screen type is too small for tesseract, so a screen of up to this many pixels is doubled.
const MOST_PIXELS_TO_ENLARGE: usize = 2560 * 1600;

pub(super) struct Tesseract(PathBuf);

/// A word, or neighbouring words of one line.
struct Phrase {
    line: [u32; 3],
    area: Area,
    confidence: f64,
    text: String,
}

impl Tesseract {
    /// The agent can write to the workspace, so a program there does not count.
    pub(super) fn find(workspace: &Path) -> Option<Self> {
        let outside = |path: &Path| !path.starts_with(workspace) && !resolved(path).starts_with(workspace);
        let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
        let files =
            folders.iter().filter(|it| it.is_absolute() && outside(it)).map(|it| resolved(&it.join("tesseract")));
        files
            .filter(|file| outside(file) && file.is_file())
            .find(|file| access(file, Access::EXEC_OK).is_ok())
            .map(Self)
    }

    pub(super) async fn read(&self, screen: &Picture) -> Result<Vec<Element>, Error> {
        let scale = if screen.rgb.len() / 3 <= MOST_PIXELS_TO_ENLARGE { 2 } else { 1 };
        let ran = self.run(greymap(screen, scale)).await.map_err(|error| Error::os("running tesseract", &error))?;
        if !ran.status.success() {
            let why = format!("tesseract ended with {}; check that `tesseract --list-langs` shows eng", ran.status);
            return Err(Error::Lacks("ocr", why));
        }
        Ok(elements(&String::from_utf8_lossy(&ran.stdout), scale.into()))
    }

    async fn run(&self, image: Vec<u8>) -> io::Result<std::process::Output> {
        let mut child = Command::new(&self.0)
            // Mode 11 finds scattered text, and assumes no columns.
            .args(["stdin", "stdout", "--psm", "11", "-c", "tessedit_create_tsv=1"])
            .env_clear()
            .envs(env::var_os("TESSDATA_PREFIX").map(|folder| ("TESSDATA_PREFIX", folder)))
            .env("OMP_THREAD_LIMIT", "1")
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let stdin = child.stdin.take();
        // If it stops reading, its exit status tells why.
        let feed = async move { stdin?.write_all(&image).await.ok() };
        tokio::join!(feed, child.wait_with_output()).1
    }
}

/// The screen as a PGM file.
fn greymap(screen: &Picture, scale: u8) -> Vec<u8> {
    let [width, height, scale] = [screen.width.max(1), screen.height, scale.into()].map(usize::from);
    let mut image = format!("P5 {} {} 255\n", width * scale, height * scale).into_bytes();
    image.reserve(width * height * scale * scale);
    for row in screen.rgb.chunks_exact(width * 3) {
        let start = image.len();
        for &[red, green, blue] in row.as_chunks().0 {
            let grey = (77 * u32::from(red) + 150 * u32::from(green) + 29 * u32::from(blue)) >> 8;
            image.resize(image.len() + scale, grey as u8);
        }
        (1..scale).for_each(|_| image.extend_from_within(start..start + width * scale));
    }
    image
}

fn elements(table: &str, scale: i32) -> Vec<Element> {
    let mut phrases: Vec<Phrase> = Vec::new();
    for word in table.lines().filter_map(|row| word(row, scale)).filter(|it| it.confidence >= LEAST_CONFIDENCE) {
        match phrases.last_mut() {
            Some(phrase) if phrase.runs_into(&word) => phrase.append(&word),
            _ => phrases.push(word),
        }
    }
    let element =
        |it: Phrase| Element { role: "text", name: label(&it.text), area: it.area, confidence: Some(it.confidence) };
    phrases.into_iter().map(element).collect()
}

fn word(row: &str, scale: i32) -> Option<Phrase> {
    let cells: Vec<_> = row.split('\t').collect();
    let ["5", _page, block, paragraph, line, _word, x, y, width, height, percent, text] = cells[..] else {
        return None;
    };
    let pixels = |cell: &str| Some(i32::from(cell.parse::<u16>().ok()?) / scale);
    Some(Phrase {
        line: [block.parse().ok()?, paragraph.parse().ok()?, line.parse().ok()?],
        area: Area { x: pixels(x)?, y: pixels(y)?, width: pixels(width)?, height: pixels(height)? },
        confidence: percent.parse::<f64>().ok()?.floor() / 100.0,
        // A border or an icon is often read as punctuation.
        text: text.contains(char::is_alphanumeric).then(|| text.into())?,
    })
}

impl Phrase {
    /// A gap wider than the type is high parts two controls.
    fn runs_into(&self, next: &Self) -> bool {
        let gap = next.area.x - (self.area.x + self.area.width);
        self.line == next.line && gap.abs() < self.area.height.max(next.area.height)
    }

    fn append(&mut self, next: &Self) {
        let first = self.area;
        let last = next.area;
        let top = first.y.min(last.y);
        let bottom = (first.y + first.height).max(last.y + last.height);
        self.area = Area { x: first.x, y: top, width: last.x + last.width - first.x, height: bottom - top };
        self.confidence = self.confidence.min(next.confidence);
        self.text.extend([" ", &next.text]);
    }
}
