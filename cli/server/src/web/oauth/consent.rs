//! The page on which the operator lets a client in. It runs no script.

use http::{StatusCode, header};
use melra_core::display::visible;

use super::rules::Petition;
use crate::web::{
    pages::{document, hash_source},
    reply::{Reply, with},
};

const STYLE: &str = include_str!("consent.css");

pub(super) fn ask(petition: &Petition) -> Reply {
    page(StatusCode::OK, petition, "")
}

pub(super) fn ask_again(petition: &Petition) -> Reply {
    page(StatusCode::FORBIDDEN, petition, r#"<p role="alert">That is not the operator token.</p>"#)
}

fn page(status: StatusCode, petition: &Petition, alert: &str) -> Reply {
    let Petition { client, redirect_uri, challenge, state } = petition;
    let fields = [("client_id", &client.id), ("redirect_uri", redirect_uri), ("code_challenge", challenge)];
    let carried: String = (fields.into_iter().chain(state.iter().map(|state| ("state", state))))
        .map(|(name, value)| format!(r#"<input type="hidden" name="{name}" value="{}">"#, escaped(value)))
        .collect();
    let [name, id, redirect] = [&client.name, &client.id, redirect_uri].map(|text| escaped(&visible(text)));
    let registered = client.registered_at;
    let style = STYLE.replace("\r\n", "\n");
    let html = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Connect an app to MELRA</title>
<style>{style}</style>
<main>
<h1>Let this app use MELRA?</h1>
<p>It could plan and run tasks under your policy. The app chose its own name, so approve only if you have just asked it to connect.</p>
<dl>
<dt>Name</dt><dd>{name}</dd>
<dt>Id</dt><dd>{id}</dd>
<dt>Returns to</dt><dd>{redirect}</dd>
<dt>Registered</dt><dd>{registered}</dd>
</dl>
<form method="post" action="/oauth/authorize">
{carried}
{alert}
<label for="token">Operator token, which <code>melra serve --http</code> printed</label>
<input id="token" name="operator_token" type="password" autocomplete="off" required autofocus>
<button name="decision" value="approve">Approve</button>
<button name="decision" value="deny" formnovalidate>Deny</button>
</form>
<p><code>melra clients --revoke {id}</code> takes an approval back.</p>
</main>
</html>
"#
    );
    // There is no form-action, because browsers hold the redirect to the client, and any after it, to that as well.
    let policy =
        format!("default-src 'none'; style-src {}; base-uri 'none'; frame-ancestors 'none'", hash_source(&style));
    // Under no-referrer the form would be sent with `Origin: null`, and refused.
    with(document(status, html, &policy), header::REFERRER_POLICY, "same-origin")
}

fn escaped(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(text.to_owned(), |text, (mark, entity)| text.replace(*mark, entity))
}
