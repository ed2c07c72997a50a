//! A call that an agent app makes with one of its own tools, and of which its hooks tell MELRA.

/// What an app says about a call that is over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AppReport {
    pub outcome: AppOutcome,
    /// A command's exit code, if the app gives the number.
    pub exit_code: Option<i32>,
    /// What a command printed. An app that does not keep the streams apart gives all of it as `stdout`.
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppOutcome {
    Succeeded,
    Failed,
    /// The call ran to its end, and the app does not say whether it worked.
    NotGiven,
    /// The call was cut short, as by the person or a timeout.
    Interrupted,
    /// The app did not start the call, as when the person declined it.
    NotRun,
}
