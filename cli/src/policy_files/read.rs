//! Reads and parses a policy file.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use melra_core::{
    input::{Problem, Problems},
    policy::{Policy, Rules},
};

use crate::failure::Failure;

const MIB: u64 = 1 << 20;

/// What a file must be for MELRA to read it.
#[derive(Clone, Copy)]
pub(super) struct FileLimits {
    pub max_mib: u64,
    pub may_be_link: bool,
}

pub(super) const POLICY_FILE_LIMITS: FileLimits = FileLimits { max_mib: 32, may_be_link: true };

/// Why a file has no content to parse.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("cannot be read: {0}")]
    Absent(io::Error),
    #[error("cannot be read: {0}")]
    Io(io::Error),
    #[error("cannot be read: it is not a regular file")]
    NotAFile,
    #[error("input_too_large: it is over {0} MiB")]
    TooLarge(u64),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Absent(error),
            _ if error.raw_os_error() == Some(libc::ELOOP) => Self::NotAFile,
            _ => Self::Io(error),
        }
    }
}

impl From<ReadError> for Problems {
    fn from(error: ReadError) -> Self {
        Problem::new("", error.to_string()).into()
    }
}

pub(super) fn read_file(path: &Path, limits: FileLimits) -> Result<Vec<u8>, ReadError> {
    let link_flag = if limits.may_be_link { 0 } else { libc::O_NOFOLLOW };
    // Without `O_NONBLOCK`, opening a pipe would wait for a writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | link_flag).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(ReadError::NotAFile);
    }

    let max_bytes = limits.max_mib * MIB;
    let mut bytes = Vec::new();
    file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(ReadError::TooLarge(limits.max_mib)) } else { Ok(bytes) }
}

/// Reads and parses a policy file. Returns its rules and the digest of its bytes.
pub(crate) fn load_policy(file: &Path) -> Result<(Rules, String), Failure> {
    let bytes = read_file(file, POLICY_FILE_LIMITS).map_err(|error| invalid(file, error))?;
    Ok((parse_policy(file, &bytes)?, Policy::digest_of(Some(&bytes))))
}

/// Parses `bytes` as the content of the policy file `file`.
pub(crate) fn parse_policy(file: &Path, bytes: &[u8]) -> Result<Rules, Failure> {
    Rules::parse(bytes, file.parent().unwrap_or(file)).map_err(|problems| invalid(file, problems))
}

pub(super) fn invalid(file: &Path, problems: impl Into<Problems>) -> Failure {
    Failure::PolicyInvalid { file: file.into(), problems: problems.into() }
}
