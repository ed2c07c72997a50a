//! Reading and replacing an app's file.

use std::{
    fs::{self, File, Metadata, OpenOptions, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use super::error::Flaw;

const LARGEST: u64 = 4 << 20;

/// `None` if there is no such file.
pub(crate) fn read(file: &Path) -> Result<Option<String>, Flaw> {
    if melra_adapters::resolved(file).ends_with(".claude.json") {
        return Err(Flaw::ClaudeState);
    }
    match fs::metadata(file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        Err(_) if file.is_symlink() => return Err(Flaw::DanglingLink),
        Err(_) => return Ok(None),
        // Opening a pipe would wait for ever.
        Ok(found) if !found.is_file() => return Err(Flaw::NotAFile),
        Ok(_) => {}
    }
    let mut bytes = Vec::new();
    if File::open(file)?.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(Flaw::TooLarge);
    }
    String::from_utf8(bytes).map(Some).map_err(|_| Flaw::NotText)
}

/// Puts `new` in the place of `old`, which is what [`read`] gave, and returns where `old` was kept.
pub(super) fn replace(file: &Path, old: Option<&str>, new: &str) -> Result<Option<PathBuf>, Flaw> {
    let target = melra_adapters::resolved(file);
    let folder = target.parent().ok_or(Flaw::NotAFile)?;
    let Some(old) = old else {
        fs::create_dir_all(folder)?;
        return create(&target, new, 0o666).map(|()| None).map_err(Flaw::from);
    };
    let was = fs::metadata(&target)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    fill(draft.as_file_mut(), new, &was)?;
    if read(file)?.as_deref() != Some(old) {
        return Err(Flaw::Changed);
    }
    let backup = back_up(file, old, &was)?;
    if was.nlink() > 1 {
        // A rename would part it from its other names.
        fs::write(&target, new)?;
    } else {
        draft.persist(&target).map_err(|refused| refused.error)?;
    }
    Ok(Some(backup))
}

/// Makes a file appear whole, unless one is there already. The umask narrows `mode`.
pub(super) fn create(file: &Path, text: &str, mode: u32) -> io::Result<()> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file).map(drop).map_err(|refused| refused.error)
}

fn back_up(file: &Path, text: &str, was: &Metadata) -> io::Result<PathBuf> {
    for number in 0..10_000 {
        let backup = file.with_added_extension(if number == 0 { "bak".into() } else { format!("bak.{number}") });
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&backup) {
            Err(taken) if taken.kind() == io::ErrorKind::AlreadyExists => {}
            opened => return fill(&mut opened?, text, was).map(|()| backup),
        }
    }
    Err(io::Error::other("it has too many backups"))
}

/// Writes `text`, with the owner and the mode of `like`.
fn fill(file: &mut File, text: &str, like: &Metadata) -> io::Result<()> {
    file.write_all(text.as_bytes())?;
    // Only root may give a file away, and only under root would the user otherwise lose it.
    let _ = fchown(&*file, Some(like.uid()), Some(like.gid()));
    file.set_permissions(like.permissions())?;
    file.sync_all()
}
