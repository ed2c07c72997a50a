//! What one call of a program does, as far as its words show.

use super::word::Word;
use crate::names::named;

/// One call of a program, as the table of programs reads it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProgramCall {
    /// The name by which rules know the program, such as `git` for `/usr/bin/git` and `python` for `python3.12`. It is
    /// `None` if the command's first word is not known.
    pub program: Option<String>,
    /// The arguments that are not options or their values, in order. A subcommand has its usual name, so `npm i` gives
    /// `install`.
    pub operands: Vec<Operand>,
    /// Each option without its value, such as `--force`. A group like `-uf` gives `-u`, `-f` and `-uf`.
    pub flags: Vec<String>,
    /// Whether an argument that is not known could be an option.
    pub may_have_other_flags: bool,
    /// How many of the first operands are subcommands, such as 2 for `gh pr merge 12`.
    pub subcommand_count: usize,
    /// The furthest that the call itself reaches. What it wraps is not counted.
    pub reach: Reach,
    /// Whether the call runs code that its words do not show, as `make`, `git commit` or an unknown program does.
    pub runs_code: bool,
    /// Whether an option makes the program run another that the caller chose, as `git -c core.sshCommand=x` does.
    pub is_redefined: bool,
    /// Whether the call prints a credential without naming its file, as `gh auth token` does.
    pub prints_secret: bool,
    pub paths: Vec<PathUse>,
    /// The hosts that the arguments name, in lower case.
    pub hosts: Vec<String>,
    /// The commands that the call starts.
    pub wrapped: Vec<WrappedCommand>,
    /// Where an interpreter takes its program from, unless that is an argument's own text.
    pub code_source: Option<CodeSource>,
    /// Whether what the call prints or saves comes from another machine, as with `curl`.
    pub downloads: bool,
    /// Whether all that makes the call outward is a developer's everyday work on their own machine, such as installing
    /// a tool, ending a process or starting a container.
    pub is_routine: bool,
    /// Whether the paths that the call writes only gain something, as with `mkdir`, `git clone` and `git fetch`.
    pub only_adds: bool,
    pub guessed: GuessedEffects,
}

/// What a call probably does besides, going by text that cannot be read with certainty, such as `python -c` code.
///
/// It counts only for a call that runs with no sandbox, because a sandbox would stop these effects anyway.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct GuessedEffects {
    /// Whether the call counts as outward for the name of a task that it runs, as `npm run deploy` does.
    pub has_outward_task: bool,
    pub outward: Option<OutwardAction>,
    pub paths: Vec<PathUse>,
    /// The commands that the call seems to start. The shell reader adds what they do to the other fields.
    pub commands: Vec<WrappedBody>,
    /// The folders that a container shares with this machine, if the commands run in one.
    pub container_mounts: Option<Vec<Mount>>,
}

/// A path of this machine, and the path at which a container has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mount {
    pub source: Word,
    pub target: String,
}

impl ProgramCall {
    /// A call of which nothing but its reach is known yet.
    pub fn new(reach: Reach) -> Self {
        Self {
            program: None,
            operands: Vec::new(),
            flags: Vec::new(),
            may_have_other_flags: false,
            subcommand_count: 0,
            reach,
            runs_code: false,
            is_redefined: false,
            prints_secret: false,
            paths: Vec::new(),
            hosts: Vec::new(),
            wrapped: Vec::new(),
            code_source: None,
            downloads: false,
            is_routine: false,
            only_adds: false,
            guessed: GuessedEffects::default(),
        }
    }

    /// The outward action that a person must approve if the call runs with no sandbox.
    pub fn unconfined_outward_action(&self) -> Option<OutwardAction> {
        match self.reach {
            Reach::Outward(action) if !self.is_routine => Some(action),
            Reach::Settings => Some(OutwardAction::SystemChange),
            _ => self.guessed.outward,
        }
    }

    /// Records that the call also reaches as far as `reach`, for a reason that is not routine.
    pub(super) fn extend_reach(&mut self, reach: Reach) {
        self.reach = self.reach.max(reach);
        self.is_routine &= reach <= Reach::Network;
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operand {
    pub word: Word,
    /// Whether the word follows an option that the table does not know, and so may be that option's value.
    pub may_be_option_value: bool,
}

/// How far the effect of a call reaches. The further compares as the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// The call is certain to change nothing.
    Read,
    /// The call may change files, and needs no network beyond loopback. An unknown program counts as this.
    Files,
    /// The call needs the network, and changes nothing on another machine.
    Network,
    /// The call changes something that no snapshot of the workspace can put back.
    Outward(OutwardAction),
    /// The call approves a task, or reconfigures MELRA or an agent app's hooks.
    Settings,
}

named!(
    /// What an outward call does.
    OutwardAction {
        Push = "push",
        Publish = "publish",
        Deploy = "deploy",
        // An HTTP request that is not a plain read, an upload, or a command on another machine.
        Send = "send",
        // A database, cloud, cluster or forge client that writes.
        ServiceChange = "service_change",
        // A change to this machine beyond files: its packages, services, containers, processes or disks.
        SystemChange = "system_change",
        RunDownload = "run_download",
    }
);

/// A path that a command names, and what the command does with it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PathUse {
    pub path: Word,
    pub action: PathAction,
    /// Whether the action also applies to everything below the path, if that is a folder.
    pub is_recursive: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathAction {
    /// Only its name or metadata is used, as by `ls`, `stat`, `test` and `cd`.
    List,
    /// The word is an argument of a program that the table does not know well enough. It may be no path at all.
    Mention,
    /// Its content is read, copied or sent.
    Read,
    /// It is created, or its content or mode is changed.
    Write,
    /// It is deleted, or moved away.
    Delete,
}

/// A command that another one starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WrappedCommand {
    pub body: WrappedBody,
    /// The variables that the wrapper sets, as `env A=1` does.
    pub variables: Vec<String>,
    /// The folder that the wrapper changes to, as `env -C` does.
    pub folder: Option<Word>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WrappedBody {
    /// A program and its arguments. What `xargs` or `find -exec` adds is there as a word that is not literal.
    Words(Vec<Word>),
    /// Shell code, as `sh -c` and `eval` take it.
    Script(Word),
}

/// Where an interpreter takes its program from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CodeSource {
    /// The file, or `None` for standard input.
    pub file: Option<Word>,
    /// Whether the program is shell code.
    pub is_shell: bool,
}
