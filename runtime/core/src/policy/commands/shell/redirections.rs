//! Finds what a command's redirections read, write and send, and what they make its input.

use brush_parser::ast::{IoFileRedirectKind, IoFileRedirectTarget, IoHereDocument, IoRedirect, SubshellCommand};

use super::{
    Result, ScriptReader, Stream,
    fields::{Fields, join_pieces},
    here_documents::without_placeholders,
    syntax::syntax_error,
};
use crate::policy::commands::{
    call::{OutwardAction, PathAction, PathUse, ProgramCall, Reach},
    word::Word,
};

/// The files that only lead to the command's own streams, or nowhere.
const STREAM_FILES: [&str; 5] = ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/tty"];
/// The name under which a command gets a process substitution.
pub(super) const PIPE_FILE: &str = "/dev/fd/63";

/// What the redirections of one command add to it.
#[derive(Debug, Default)]
pub(super) struct Redirections {
    paths: Vec<PathUse>,
    /// The hosts that bash itself connects to.
    hosts: Vec<String>,
    /// The command's input, if that is redirected.
    pub input: Option<Stream>,
    /// Whether what the command prints may go elsewhere.
    pub diverts_output: bool,
}

impl Redirections {
    pub(super) fn has_effect(&self) -> bool {
        !self.paths.is_empty() || !self.hosts.is_empty()
    }

    pub(super) fn add_to(self, call: &mut ProgramCall) {
        if self.paths.iter().any(|used| used.action == PathAction::Write) {
            call.extend_reach(Reach::Files);
            call.only_adds = false;
        }
        for host in self.hosts {
            let is_local = matches!(host.as_str(), "localhost" | "127.0.0.1" | "::1");
            call.extend_reach(if is_local { Reach::Files } else { Reach::Outward(OutwardAction::Send) });
            call.hosts.push(host);
        }
        call.paths.extend(self.paths);
    }

    fn add_file(&mut self, path: Word, action: PathAction) {
        let socket = path.text.strip_prefix("/dev/tcp/").or(path.text.strip_prefix("/dev/udp/"));
        if let Some(address) = socket {
            self.hosts.extend(address.split('/').next().map(str::to_lowercase));
        } else if !path.as_literal().is_some_and(is_stream_file) {
            self.paths.push(PathUse { path, action, is_recursive: false });
        }
    }
}

/// Bash joins continued lines before it looks for a here-document's end, and the parser does not.
fn check_continued_lines(document: &IoHereDocument) -> Result<()> {
    let joined = document.doc.value.replace("\\\\", "__").replace("\\\n", "");
    let ends_earlier = joined.lines().any(|line| {
        line.trim_start_matches('\t') == document.here_end.value
            && !document.doc.value.lines().any(|written| written == line)
    });
    let ends_later =
        !joined.is_empty() && !joined.ends_with('\n') || joined.is_empty() && !document.doc.value.is_empty();
    if ends_earlier || ends_later {
        Err(syntax_error("a backslash joins the end of a here-document to another line"))
    } else {
        Ok(())
    }
}

pub(super) fn is_stream_file(path: &str) -> bool {
    STREAM_FILES.contains(&path) || path.strip_prefix("/dev/fd/").is_some_and(is_descriptor)
}

fn is_descriptor(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

impl ScriptReader {
    pub(super) fn follow_redirection(&mut self, redirection: &IoRedirect, found: &mut Redirections) -> Result<()> {
        use IoFileRedirectKind::{DuplicateInput, Read, ReadAndWrite};
        let (kind, target) = match redirection {
            IoRedirect::File(_, kind, target) => (kind, target),
            IoRedirect::OutputAndError(file, _) => {
                found.diverts_output = true;
                return self.follow_file(&file.value, &[PathAction::Write], found);
            }
            IoRedirect::HereString(descriptor, text) => {
                let text = self.expand_whole(&text.value)?;
                found.input = Some(if descriptor.unwrap_or(0) == 0 { Stream::Text(text) } else { Stream::Unknown });
                return Ok(());
            }
            IoRedirect::HereDocument(descriptor, document) => {
                let mut text = Word::literal(without_placeholders(&document.doc.value));
                if document.requires_expansion {
                    check_continued_lines(document)?;
                    text = join_pieces(&self.pieces_of_document(&document.doc.value)?);
                }
                found.input = Some(if descriptor.unwrap_or(0) == 0 { Stream::Text(text) } else { Stream::Unknown });
                return Ok(());
            }
        };

        let actions: &[PathAction] = match kind {
            Read | DuplicateInput => &[PathAction::Read],
            ReadAndWrite => &[PathAction::Read, PathAction::Write],
            _ => &[PathAction::Write],
        };
        found.diverts_output |= actions.contains(&PathAction::Write);
        if actions.contains(&PathAction::Read) {
            found.input = Some(Stream::Unknown);
        }
        match target {
            IoFileRedirectTarget::Fd(_) => Ok(()),
            IoFileRedirectTarget::Duplicate(word) if is_descriptor(&word.value) => Ok(()),
            IoFileRedirectTarget::Filename(file) | IoFileRedirectTarget::Duplicate(file) => {
                self.follow_file(&file.value, actions, found)
            }
            IoFileRedirectTarget::ProcessSubstitution(_, command) => self.follow_process_substitution(command),
        }
    }

    fn follow_file(&mut self, word: &str, actions: &[PathAction], found: &mut Redirections) -> Result<()> {
        let mut fields = Fields::default();
        self.expand_into(word, &mut fields)?;
        for file in fields.words {
            if actions == [PathAction::Read] && !file.text.starts_with("/dev/") {
                found.input = Some(Stream::File(file.clone()));
            }
            actions.iter().for_each(|action| found.add_file(file.clone(), *action));
        }
        Ok(())
    }

    pub(super) fn follow_process_substitution(&mut self, command: &SubshellCommand) -> Result<()> {
        self.nested(|reader| reader.in_subshell(|reader| reader.follow_list(&command.list, Stream::Unknown))).map(drop)
    }
}
