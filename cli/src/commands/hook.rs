//! `melra hook` answers one event of an agent app. It exits with 0 or 2 whatever happens, because most apps take any
//! other code, and a timeout, as leave to run the call.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::OnceLock,
    thread,
    time::Duration,
};

use clap::Parser;
use melra_core::refusal::Refusal;

use crate::{
    args::Global,
    exit_code,
    failure::Failure,
    hooks::{
        app::HookApp,
        apps::{encode_answer, read_event},
        event::{Answer, EventKind, HookEvent},
        handler::handle,
    },
    settings::{Settings, read_bounded},
    terminal::{escape_hidden, notice, print},
};

pub(crate) const HELP: &str = "Exit codes: 0 answered, 2 MELRA could not decide, so the call must not run\n\n\
    Example:\n  melra setup --client claude-code --write --hooks   # has the app run this";

const USE_FILE_TOOL: &str = "Write long text with the app's own file tool, or split the command into several.";

/// The event, once it has been read. The thread that keeps the deadline needs it too.
static EVENT: OnceLock<HookEvent> = OnceLock::new();

// The arguments of `melra hook`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Hook {
    /// The app whose settings name this hook
    app: HookApp,
    /// The event's name, for an app that does not send it
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// MELRA's home, in place of MELRA_HOME
    #[arg(long, value_name = "FOLDER")]
    home: Option<PathBuf>,
    /// The policy file, in place of MELRA_POLICY
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Deny the call after this many seconds without a decision; keep it below the app's own timeout
    #[arg(long, value_name = "SECONDS", default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
}

/// Answer one event of an agent app's hooks, which it sends on stdin
#[derive(Parser)]
#[command(name = "hook", bin_name = "melra hook", after_help = HELP)]
struct HookLine {
    #[command(flatten)]
    hook: Hook,
    #[command(flatten)]
    global: Global,
}

/// Runs a command line whose first argument is `hook`. An app waits for this twice a call, so the parsers of the other
/// commands are not built.
pub(crate) fn main() -> u8 {
    match HookLine::try_parse_from(std::env::args_os().skip(1)) {
        Ok(HookLine { hook, global }) => run(hook, &global),
        Err(help) if !help.use_stderr() => {
            print(help.to_string().trim_end()).map_or(exit_code::UNDECIDED, |()| exit_code::SUCCESS)
        }
        Err(error) => give_up(None, &error.to_string()),
    }
}

pub(crate) fn run(hook: Hook, global: &Global) -> u8 {
    let app = Some(hook.app);
    let timeout = hook.timeout;
    let keep_deadline = move || {
        thread::sleep(Duration::from_secs(timeout));
        let code = give_up(app, &format!("hook_timeout: there was no decision within {timeout} s"));
        std::process::exit(code.into());
    };
    if let Err(error) = thread::Builder::new().spawn(keep_deadline) {
        return give_up(app, &Failure::io("starting", error).to_string());
    }
    match catch_unwind(AssertUnwindSafe(|| answer_event(hook, global))) {
        Ok(Ok(())) => exit_code::SUCCESS,
        // Only a script that is past a limit is refused in this way, and nothing is wrong with MELRA then.
        Ok(Err(Failure::Refused(Refusal::InvalidArguments(problems)))) => refuse(&problems.to_string(), USE_FILE_TOOL),
        Ok(Err(failure)) => give_up(app, &failure.message_with_advice()),
        Err(_panic) => give_up(app, "internal_error: melra crashed, which is a bug"),
    }
}

fn answer_event(hook: Hook, global: &Global) -> Result<(), Failure> {
    let input = read_bounded("the event", Ok(io::stdin().lock()))?;
    let event = read_event(hook.app, hook.event.as_deref(), &input)?;
    let event = EVENT.get_or_init(|| event);
    let answer = handle(event, Settings::read_for_hook(global, hook.home, hook.policy)?)?;
    encode_answer(event, &answer).map_or(Ok(()), |text| print(&text))
}

/// Refuses the event for a fault that the person must mend.
fn give_up(app: Option<HookApp>, cause: &str) -> u8 {
    let way_out = format!(
        "In a terminal of their own, the person can find the fault with `melra doctor`, or turn MELRA's hooks off \
         with `melra setup --client {} --remove`.",
        app.map_or("<app>", HookApp::id)
    );
    refuse(cause, &way_out)
}

/// Says why MELRA cannot do its part, and returns the exit code.
///
/// Only an event that is or may be before a call is refused. An app would take the refusal of a prompt as leave to
/// erase it, and that of a stop as an order to go on.
fn refuse(cause: &str, way_out: &str) -> u8 {
    let cause = escape_hidden(&cause.trim().replace('\n', " "));
    let (text, answer, code) = match EVENT.get().map(|event| &event.kind) {
        None | Some(EventKind::Before { .. }) => {
            let text = format!("MELRA cannot decide about this call, so it did not run: {cause}. {way_out}");
            (text.clone(), Answer::Deny(text), exit_code::UNDECIDED)
        }
        Some(_) => (format!("MELRA could not record this event: {cause}. {way_out}"), Answer::Pass, exit_code::SUCCESS),
    };
    if let Some(encoded) = EVENT.get().and_then(|event| encode_answer(event, &answer)) {
        // The exit code refuses the call by itself.
        let _ = print(&encoded);
    }
    notice(&text);
    code
}
