//! `melra clients` lists the OAuth clients of the HTTP server, or revokes their tokens.

use melra_server::web::{OAuthClient, OAuthRegistry};
use serde::Serialize;

use crate::{
    args::Global,
    exit_code,
    failure::CommandResult,
    settings::Settings,
    terminal::{
        print, print_json,
        report::{Cell, heading_row, render_table},
    },
};

// The arguments of `melra clients`.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Clients {
    /// Remove the tokens of this client, or of `all`; a running server refuses them at once
    #[arg(long, value_name = "CLIENT-ID")]
    revoke: Option<String>,
}

/// The command's JSON output.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Output {
    Clients(Vec<ListedClient>),
    /// The number of tokens that were revoked.
    Revoked(usize),
}

/// One registered client, as the list shows it.
#[derive(Serialize)]
struct ListedClient {
    state: &'static str,
    /// The name under which the client's calls are recorded.
    principal: String,
    #[serde(flatten)]
    client: OAuthClient,
}

impl From<OAuthClient> for ListedClient {
    fn from(client: OAuthClient) -> Self {
        let state = if client.approved_at.is_some() { "approved" } else { "pending" };
        Self { state, principal: client.principal().to_string(), client }
    }
}

pub(crate) fn clients(settings: &Settings, arguments: Clients, global: &Global) -> CommandResult {
    let registry = OAuthRegistry::in_home(settings.home.clone());
    let output = match arguments.revoke.as_deref() {
        Some("all") => Output::Revoked(registry.revoke(None)?),
        Some(client_id) => Output::Revoked(registry.revoke(Some(client_id))?),
        None => Output::Clients(registry.clients()?.into_iter().map(ListedClient::from).collect()),
    };

    if global.json {
        print_json(&output)?;
    } else {
        print(&render_report(&output))?;
    }
    Ok(exit_code::SUCCESS)
}

fn render_report(output: &Output) -> String {
    match output {
        Output::Revoked(1) => "Revoked 1 token.".into(),
        Output::Revoked(count) => format!("Revoked {count} tokens."),
        Output::Clients(clients) if clients.is_empty() => {
            "No OAuth clients. An app registers when it connects to `melra serve --http` without a token.".into()
        }
        Output::Clients(clients) => render_client_table(clients),
    }
}

fn render_client_table(clients: &[ListedClient]) -> String {
    // The name comes last, because the client chose it and could otherwise make it look like further columns.
    let mut rows = vec![heading_row(&["STATE", "ID", "PRINCIPAL", "NAME"])];
    for ListedClient { state, principal, client } in clients {
        rows.push(vec![
            Cell::plain(*state),
            Cell::plain(&client.id),
            Cell::plain(principal),
            Cell::plain(&client.name),
        ]);
    }
    render_table(&rows)
}
