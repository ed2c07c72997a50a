//! Reads an app's configuration file, and replaces it safely after making a backup.

use std::{
    fs::{self, File, Metadata, OpenOptions, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use crate::setup_error::ConfigFileError;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_BACKUPS: usize = 10_000;

/// Returns the text of the file, or `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<String>, ConfigFileError> {
    // Claude Code keeps its own state in this file, so MELRA never edits it, even through a link.
    if melra_adapters::resolve_links(path).ends_with(".claude.json") {
        return Err(ConfigFileError::ClaudeStateFile);
    }
    match fs::metadata(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        Err(_) if path.is_symlink() => return Err(ConfigFileError::DanglingLink),
        Err(_) => return Ok(None),
        // Opening a pipe would wait for ever.
        Ok(metadata) if !metadata.is_file() => return Err(ConfigFileError::NotAFile),
        Ok(_) => {}
    }

    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ConfigFileError::TooLarge);
    }
    String::from_utf8(bytes).map(Some).map_err(|_| ConfigFileError::NotText)
}

/// Replaces `old_text`, which is what [`read`] gave, with `new_text`. Links, the owner and the mode are kept.
///
/// Returns the path of the backup, or `None` if the file is new. Fails if the file has changed since it was read.
pub(crate) fn replace(path: &Path, old_text: Option<&str>, new_text: &str) -> Result<Option<PathBuf>, ConfigFileError> {
    let Some(old_text) = old_text else {
        let target = melra_adapters::resolve_links(path);
        fs::create_dir_all(target.parent().ok_or(ConfigFileError::NotAFile)?)?;
        create_new(&target, new_text, 0o666)?;
        return Ok(None);
    };

    replace_after(path, old_text, new_text, |original| write_backup(path, old_text, original)).map(Some)
}

/// Replaces the text of a file that exists as [`replace`] does, but makes no backup.
pub(crate) fn replace_without_backup(path: &Path, old_text: &str, new_text: &str) -> Result<(), ConfigFileError> {
    replace_after(path, old_text, new_text, |_| Ok(()))
}

/// Calls `prepare` with the file's metadata just before the file is replaced.
fn replace_after<T>(
    path: &Path,
    old_text: &str,
    new_text: &str,
    prepare: impl FnOnce(&Metadata) -> io::Result<T>,
) -> Result<T, ConfigFileError> {
    let target = melra_adapters::resolve_links(path);
    let original = fs::metadata(&target)?;
    let mut draft = tempfile::NamedTempFile::new_in(target.parent().ok_or(ConfigFileError::NotAFile)?)?;
    write_with_metadata(draft.as_file_mut(), new_text, &original)?;
    if read(path)?.as_deref() != Some(old_text) {
        return Err(ConfigFileError::ChangedMeanwhile);
    }

    let prepared = prepare(&original)?;
    if original.nlink() > 1 {
        // The file is written in place, because a rename would part it from its other hard links.
        fs::write(&target, new_text)?;
    } else {
        draft.persist(&target).map_err(|failure| failure.error)?;
    }
    Ok(prepared)
}

/// Makes a file appear whole, and fails if one is there already. The file gets `mode`, less the bits of the umask.
pub(crate) fn create_new(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path).map_err(|failure| failure.error)?;
    Ok(())
}

/// Writes `text` beside `path`, under the first free name of `<file>.bak`, `<file>.bak.1` and so on.
fn write_backup(path: &Path, text: &str, original: &Metadata) -> io::Result<PathBuf> {
    for number in 0..MAX_BACKUPS {
        let backup = backup_path(path, number);
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&backup) {
            Ok(mut file) => {
                write_with_metadata(&mut file, text, original)?;
                return Ok(backup);
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("it has too many backups"))
}

fn backup_path(path: &Path, number: usize) -> PathBuf {
    path.with_added_extension(if number == 0 { "bak".into() } else { format!("bak.{number}") })
}

/// Returns the paths of the backups of the file at `path`, oldest first.
pub(super) fn find_backups(path: &Path) -> Vec<PathBuf> {
    (0..MAX_BACKUPS).map(|number| backup_path(path, number)).take_while(|backup| backup.exists()).collect()
}

/// Deletes the file, unless it has changed since [`read`] gave `old_text`.
pub(super) fn delete(path: &Path, old_text: &str) -> Result<(), ConfigFileError> {
    if read(path)?.as_deref() != Some(old_text) {
        return Err(ConfigFileError::ChangedMeanwhile);
    }
    Ok(fs::remove_file(path)?)
}

/// Writes and syncs `text`, and gives the file the owner and the mode of `original`.
fn write_with_metadata(file: &mut File, text: &str, original: &Metadata) -> io::Result<()> {
    file.write_all(text.as_bytes())?;
    // This matters only under root, where the file would otherwise become root's. Other users may not change its owner.
    let _ = fchown(&*file, Some(original.uid()), Some(original.gid()));
    file.set_permissions(original.permissions())?;
    file.sync_all()
}
