mod bodies;
mod credentials;
mod exchange;
mod outcomes;
mod server;

use std::path::Path;

use melra_adapters::HttpAdapter;
use melra_core::{
    adapter::{Adapter, Fault, Observation, Output, Permit, Probe, Survey},
    operation::{HttpOp, http::Method},
};
use serde_json::{Value, json};

use crate::support::{leash, operation, surroundings};

/// Longer than any test takes.
const PATIENT_MS: u64 = 120_000;

fn adapter(policy: Value) -> HttpAdapter {
    HttpAdapter::new(surroundings(Path::new("/workspace"), &policy))
}

fn permit(mut fields: Value) -> Permit {
    (fields["kind"], fields["action"]) = ("http".into(), "request".into());
    Permit::unclaimed(operation(fields), Survey::default())
}

async fn send_with(adapter: &HttpAdapter, fields: Value) -> Result<Output, Fault> {
    adapter.dispatch(permit(fields), leash()).await
}

async fn send(fields: Value) -> Result<Output, Fault> {
    send_with(&adapter(json!({})), fields).await
}

async fn observe(adapter: &HttpAdapter, url: String) -> Observation {
    adapter.observe(&Probe::Http(HttpOp::bare(Method::Get, url, PATIENT_MS))).await
}
