//! `melra status` shows the settings in force, how much is stored, and what needs a person's attention.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    os::unix::net::UnixStream,
    time::Duration,
};

use melra_actors::{Ledger, now};
use melra_core::{policy::Mode, task::Status, time::Timestamp};
use melra_workflows::RunStatus;
use serde::Serialize;

use super::serve::configured_http_port;
use crate::{
    args::Global,
    environment::variable,
    exit_code,
    failure::{CommandResult, Failure},
    fleet_settings,
    policy_files::server_notices::{self, ServerNotices},
    session::with_ledger,
    settings::{self, Settings},
    storage,
    terminal::{
        print_report_or_json,
        report::{Cell, Style, relative_time, render_table},
    },
};

const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overview {
    product: &'static str,
    version: &'static str,
    mode: Mode,
    /// Whether the guardrails are turned off, as `--unsafe-local` does.
    unhinged: bool,
    workspace: String,
    data_directory: String,
    /// The path of the policy file, or `None` for the built-in policy.
    policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_error: Option<String>,
    /// The running processes whose policy is not what its files say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stale_policies: Vec<ServerNotices>,
    database: DatabaseSize,
    #[serde(flatten)]
    activity: Activity,
    server: Servers,
}

/// Where the store is, and the space that it takes.
#[derive(Serialize)]
struct DatabaseSize {
    path: String,
    exists: bool,
    bytes: u64,
}

/// The numbers of tasks and runs in the store. A task whose approval or question has expired does not count as awaiting
/// it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Activity {
    /// The number of tasks in each status that has any.
    tasks: BTreeMap<Status, u64>,
    /// The number of runs in each status that has any.
    workflows: BTreeMap<RunStatus, u64>,
    awaiting_approval: u64,
    expired_approvals: u64,
    expired_workflow_steps: u64,
    awaiting_judgement: u64,
    expired_judgements: u64,
    last_activity: Option<Timestamp>,
}

/// Whether anything listens where `melra serve` would.
#[derive(Serialize)]
struct Servers {
    http: HttpServer,
    /// The socket is probed only if `MELRA_SOCKET` names one.
    #[serde(skip_serializing_if = "Option::is_none")]
    socket: Option<SocketServer>,
}

/// The result of probing the HTTP port.
#[derive(Serialize)]
struct HttpServer {
    address: SocketAddr,
    state: &'static str,
}

/// The result of probing the Unix socket.
#[derive(Serialize)]
struct SocketServer {
    path: String,
    state: &'static str,
}

pub(crate) async fn status(settings: &Settings, global: &Global) -> CommandResult {
    // An invalid policy is reported, and the rest is shown as far as it can be told without one.
    let policy = settings.policy_or_error()?;
    let workspace = match &policy {
        Ok(policy) => policy.workspace.clone(),
        Err(_) => settings::find_workspace(&settings.start_folder, None, false)?,
    };
    let (mode, unhinged) = match &policy {
        Ok(policy) => (policy.rules.mode, policy.rules.unhinged),
        Err(_) => (settings.requested.mode, settings.requested.unsafe_local),
    };
    let activity = with_ledger(settings, count_activity).await?.unwrap_or_default();
    let footprint = storage::footprint(settings).await?;

    let overview = Overview {
        product: "MELRA",
        version: melra_core::VERSION,
        mode,
        unhinged,
        workspace: workspace.display().to_string(),
        data_directory: settings.home.display().to_string(),
        policy: settings.policy_file.as_ref().map(|file| file.display().to_string()),
        policy_digest: policy.as_ref().ok().map(|policy| policy.digest.clone()),
        policy_error: policy.err(),
        stale_policies: server_notices::read_all(&settings.home),
        database: DatabaseSize {
            path: footprint.path.display().to_string(),
            exists: footprint.exists,
            bytes: footprint.bytes,
        },
        activity,
        server: probe_servers()?,
    };
    print_report_or_json(global, &overview, render_report)?;
    Ok(exit_code::SUCCESS)
}

async fn count_activity(ledger: &Ledger) -> Result<Activity, Failure> {
    let mut tasks = BTreeMap::new();
    for &status in Status::ALL {
        tasks.insert(status, ledger.count(status).await?);
    }
    tasks.retain(|_, count| *count > 0);

    let mut workflows = BTreeMap::new();
    for &status in RunStatus::ALL {
        workflows.insert(status, ledger.count_runs(status).await?);
    }
    workflows.retain(|_, count| *count > 0);

    let expired_workflow_steps = ledger.overdue_steps(now()).await?.len() as u64;
    let last_run_update = ledger.latest_runs(1).await?.first().map(|listed| listed.updated_at);
    let expired_approvals = ledger.overdue(now()).await?.len() as u64;
    let expired_judgements = ledger.overdue_judgements(now()).await?.len() as u64;
    let last_task_update = ledger.latest(Status::ALL, 1).await?.first().map(|listed| listed.updated_at);

    let count = |status| tasks.get(&status).copied().unwrap_or(0);
    Ok(Activity {
        awaiting_approval: count(Status::AwaitingApproval).saturating_sub(expired_approvals + expired_workflow_steps),
        expired_workflow_steps,
        expired_approvals,
        awaiting_judgement: count(Status::WaitingUser).saturating_sub(expired_judgements),
        expired_judgements,
        last_activity: last_task_update.max(last_run_update),
        tasks,
        workflows,
    })
}

/// Tries to connect to the configured port and socket. Nothing is sent.
fn probe_servers() -> Result<Servers, Failure> {
    let state = |is_reachable: bool| if is_reachable { "reachable" } else { "not running" };

    let port = configured_http_port()?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    // Port 0 has the server pick a free one, so there is no known port to try.
    let is_reachable = port != 0 && TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).is_ok();
    let http = HttpServer { address, state: state(is_reachable) };

    let mut socket = None;
    if let Some(path) = variable("MELRA_SOCKET") {
        let is_reachable = UnixStream::connect(&path).is_ok();
        socket = Some(SocketServer { path, state: state(is_reachable) });
    }
    Ok(Servers { http, socket })
}

fn render_report(overview: &Overview) -> String {
    let Overview { version, mode, database, activity, .. } = overview;
    let size =
        if database.exists { format!("{:.1} MB", database.bytes as f64 / 1e6) } else { "nothing stored yet".into() };
    let data_location = if fleet_settings::fleet_url().is_some() { &database.path } else { &overview.data_directory };
    let policy = match &overview.policy_error {
        Some(error) => Cell::new(Style::Bad, format!("{error}. A running server keeps its last good policy.")),
        None => Cell::plain(overview.policy.as_deref().unwrap_or("built in")),
    };
    let last_activity = activity.last_activity.map_or("never".into(), |time| relative_time(time, now()));

    let row = |label: &str, value: Cell| vec![Cell::plain(label), value];
    let mut rows = vec![
        row("Workspace", Cell::plain(&overview.workspace)),
        row("Data", Cell::plain(format!("{data_location} ({size})"))),
        row("Policy", policy),
        row("Tasks", Cell::plain(render_counts(&activity.tasks))),
        row("Workflows", Cell::plain(render_counts(&activity.workflows))),
        row("Last activity", Cell::plain(last_activity)),
    ];

    for ServerNotices { pid, notices, .. } in &overview.stale_policies {
        for text in notices.policy_error.iter().chain(&notices.policy_needs_restart) {
            rows.push(row(&format!("Process {pid}"), Cell::new(Style::Attention, text)));
        }
    }

    let recovery_required = activity.tasks.get(&Status::RecoveryRequired).copied().unwrap_or(0);
    for (label, count, advice) in [
        ("Awaiting approval", activity.awaiting_approval, "melra tasks --status awaiting_approval"),
        ("Approval expired", activity.expired_approvals, "plan again if still wanted"),
        ("Step expired", activity.expired_workflow_steps, "the next advance of its run asks again"),
        ("Awaiting a judge", activity.awaiting_judgement, "melra tasks --status waiting_user"),
        ("Outcome unknown", recovery_required, "melra tasks --status recovery_required"),
    ] {
        if count > 0 {
            rows.push(row(label, Cell::new(Style::Attention, format!("{count}: {advice}"))));
        }
    }

    let mode = if overview.unhinged { "unsafe-local" } else { mode.name() };
    format!("{}\n\n{}", Style::Heading.paint(&format!("MELRA {version}, {mode} mode")), render_table(&rows))
}

/// Returns a list such as "2 failed, 5 verified_success".
fn render_counts(counts_by_status: &BTreeMap<impl std::fmt::Display, u64>) -> String {
    let counts: Vec<_> = counts_by_status.iter().map(|(status, count)| format!("{count} {status}")).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}
