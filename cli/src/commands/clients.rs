//! `melra clients`

use melra_server::web::{Client, Registry};
use serde::Serialize;

use crate::{
    args::Global,
    failure::Outcome,
    settings::Settings,
    terminal::{
        print, print_json,
        report::{Tone, table},
    },
};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Clients {
    /// Remove the tokens of this client, or of `all`; a running server refuses them at once
    #[arg(long, value_name = "CLIENT-ID")]
    revoke: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Clients(Vec<Listed>),
    Revoked(usize),
}

#[derive(Serialize)]
struct Listed {
    state: &'static str,
    principal: String,
    #[serde(flatten)]
    client: Client,
}

pub(super) async fn clients(settings: &Settings, Clients { revoke }: Clients, global: &Global) -> Outcome {
    let registry = Registry::at(settings.home.clone());
    let listed = |client: Client| Listed {
        state: if client.approved_at.is_some() { "approved" } else { "pending" },
        principal: client.principal().to_string(),
        client,
    };
    let reply = match revoke.as_deref() {
        Some(whom) => Reply::Revoked(registry.revoke((whom != "all").then_some(whom))?),
        None => Reply::Clients(registry.clients()?.into_iter().map(listed).collect()),
    };
    if global.json { print_json(&reply) } else { print(&report(&reply)) }.map(|()| 0)
}

fn report(reply: &Reply) -> String {
    let clients = match reply {
        Reply::Revoked(1) => return "Revoked 1 token.".into(),
        Reply::Revoked(count) => return format!("Revoked {count} tokens."),
        Reply::Clients(clients) if clients.is_empty() => {
            return "No OAuth clients. An app registers when it connects to `melra serve --http` without a token."
                .into();
        }
        Reply::Clients(clients) => clients,
    };
    // The name comes last, because the client chose it.
    let heading = ["STATE", "ID", "PRINCIPAL", "NAME"].map(|name| (Tone::Heading, name.to_owned())).to_vec();
    let row = |Listed { state, principal, client }: &Listed| {
        [*state, &client.id, principal, &client.name].map(|text| (Tone::Plain, text.to_owned())).to_vec()
    };
    table(&[heading].into_iter().chain(clients.iter().map(row)).collect::<Vec<_>>())
}
