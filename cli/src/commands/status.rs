//! `melra status`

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

use crate::{
    args::Global,
    failure::{Failure, Outcome},
    session::with_ledger,
    settings::{self, Settings, variable},
    storage,
    terminal::{
        print, print_json,
        report::{Tone, relative, table},
        wants_report,
    },
};

const CONNECT_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overview {
    product: &'static str,
    version: &'static str,
    mode: Mode,
    unhinged: bool,
    workspace: String,
    data_directory: String,
    policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy_error: Option<String>,
    database: Database,
    #[serde(flatten)]
    activity: Activity,
    server: Servers,
}

#[derive(Serialize)]
struct Database {
    path: String,
    exists: bool,
    bytes: u64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Activity {
    tasks: BTreeMap<Status, u64>,
    workflows: BTreeMap<RunStatus, u64>,
    awaiting_approval: u64,
    expired_approvals: u64,
    expired_workflow_steps: u64,
    awaiting_judgement: u64,
    expired_judgements: u64,
    last_activity: Option<Timestamp>,
}

#[derive(Serialize)]
struct Servers {
    http: HttpServer,
    #[serde(skip_serializing_if = "Option::is_none")]
    socket: Option<SocketServer>,
}

#[derive(Serialize)]
struct HttpServer {
    address: SocketAddr,
    state: &'static str,
}

#[derive(Serialize)]
struct SocketServer {
    path: String,
    state: &'static str,
}

pub(super) async fn status(settings: &Settings, global: &Global) -> Outcome {
    let policy = settings.policy_or_error()?;
    let workspace =
        policy.as_ref().map_or_else(|_| settings::workspace(None, false), |policy| Ok(policy.workspace.clone()))?;
    let activity = with_ledger(settings, activity).await?.unwrap_or_default();
    let database = storage::footprint(settings).await?;
    let (mode, unhinged) = policy.as_ref().map_or(settings.asked_mode(), |it| (it.rules.mode, it.rules.unhinged));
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
        database: Database {
            path: database.path.display().to_string(),
            exists: database.exists,
            bytes: database.bytes,
        },
        activity,
        server: servers()?,
    };
    if wants_report(global) { print(&report(&overview)) } else { print_json(&overview) }.map(|()| 0)
}

async fn activity(ledger: &Ledger) -> Result<Activity, Failure> {
    let mut tasks = BTreeMap::new();
    for &status in Status::ALL {
        tasks.extend(Some((status, ledger.count(status).await?)).filter(|(_, count)| *count > 0));
    }
    let mut workflows = BTreeMap::new();
    for &status in RunStatus::ALL {
        workflows.extend(Some((status, ledger.count_runs(status).await?)).filter(|(_, count)| *count > 0));
    }
    let expired_workflow_steps = ledger.overdue_steps(now()).await?.len() as u64;
    let last_run = ledger.latest_runs(1).await?.first().map(|listed| listed.updated_at);
    let count = |status| tasks.get(&status).copied().unwrap_or(0);
    let expired_approvals = ledger.overdue(now()).await?.len() as u64;
    let expired_judgements = ledger.overdue_judgements(now()).await?.len() as u64;
    Ok(Activity {
        awaiting_approval: count(Status::AwaitingApproval).saturating_sub(expired_approvals + expired_workflow_steps),
        expired_workflow_steps,
        expired_approvals,
        awaiting_judgement: count(Status::WaitingUser).saturating_sub(expired_judgements),
        expired_judgements,
        last_activity: ledger.latest(Status::ALL, 1).await?.first().map(|listed| listed.updated_at).max(last_run),
        tasks,
        workflows,
    })
}

/// Connects and sends nothing.
fn servers() -> Result<Servers, Failure> {
    let state = |reached: bool| if reached { "reachable" } else { "not running" };
    let port = variable("MELRA_HTTP_PORT").map_or(Ok(7457), |port| port.parse());
    let port =
        port.map_err(|_| Failure::VariableInvalid { name: "MELRA_HTTP_PORT", expected: "a port from 0 to 65535" })?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let reached = port != 0 && TcpStream::connect_timeout(&address, CONNECT_PATIENCE).is_ok();
    let socket =
        variable("MELRA_SOCKET").map(|path| SocketServer { state: state(UnixStream::connect(&path).is_ok()), path });
    Ok(Servers { http: HttpServer { address, state: state(reached) }, socket })
}

fn counts(by_status: &BTreeMap<impl std::fmt::Display, u64>) -> String {
    let counts: Vec<_> = by_status.iter().map(|(status, count)| format!("{count} {status}")).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}

fn report(overview: &Overview) -> String {
    let Overview { version, mode, database, activity, .. } = overview;
    let mut rows = Vec::new();
    let mut row = |label: &str, tone, text: String| rows.push(vec![(Tone::Plain, label.to_owned()), (tone, text)]);
    row("Workspace", Tone::Plain, overview.workspace.clone());
    let size =
        if database.exists { format!("{:.1} MB", database.bytes as f64 / 1e6) } else { "nothing stored yet".into() };
    let stored_in = if storage::url().is_some() { &database.path } else { &overview.data_directory };
    row("Data", Tone::Plain, format!("{stored_in} ({size})"));
    match &overview.policy_error {
        Some(error) => row("Policy", Tone::Bad, error.clone()),
        None => row("Policy", Tone::Plain, overview.policy.clone().unwrap_or_else(|| "built in".into())),
    }
    row("Tasks", Tone::Plain, counts(&activity.tasks));
    row("Workflows", Tone::Plain, counts(&activity.workflows));
    row("Last activity", Tone::Plain, activity.last_activity.map_or("never".into(), |time| relative(time, now())));
    let parked = activity.tasks.get(&Status::RecoveryRequired).copied().unwrap_or(0);
    for (label, count, advice) in [
        ("Awaiting approval", activity.awaiting_approval, "melra tasks --status awaiting_approval"),
        ("Approval expired", activity.expired_approvals, "plan again if still wanted"),
        ("Step expired", activity.expired_workflow_steps, "the next advance of its run asks again"),
        ("Awaiting a judge", activity.awaiting_judgement, "melra tasks --status waiting_user"),
        ("Outcome unknown", parked, "melra tasks --status recovery_required"),
    ] {
        if count > 0 {
            row(label, Tone::Attention, format!("{count}: {advice}"));
        }
    }
    let mode = if overview.unhinged { "unsafe-local" } else { mode.name() };
    format!("{}\n\n{}", Tone::Heading.paint(&format!("MELRA {version}, {mode} mode")), table(&rows))
}
