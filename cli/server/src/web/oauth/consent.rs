//! The consent page, on which the operator lets an OAuth client in. The page runs no script.

use http::{StatusCode, header};
use melra_core::display::escape_hidden;

use super::authorization::AuthorizationRequest;
use crate::web::{
    pages::{csp_hash, html_response},
    response::{HttpResponse, with_header},
};

const STYLE: &str = include_str!("consent.css");

/// Returns the page that asks for the operator's token and decision.
pub(super) fn first_page(authorization: &AuthorizationRequest) -> HttpResponse {
    render(StatusCode::OK, authorization, "")
}

/// Returns the same page, with a note that the token was wrong.
pub(super) fn page_after_wrong_token(authorization: &AuthorizationRequest) -> HttpResponse {
    render(StatusCode::FORBIDDEN, authorization, r#"<p role="alert">That is not the operator token.</p>"#)
}

fn render(status: StatusCode, authorization: &AuthorizationRequest, alert: &str) -> HttpResponse {
    let AuthorizationRequest { client, redirect_uri, challenge, state } = authorization;

    // The form carries the client's request along, so the server keeps nothing until the operator approves.
    let mut fields = vec![("client_id", &client.id), ("redirect_uri", redirect_uri), ("code_challenge", challenge)];
    if let Some(state) = state {
        fields.push(("state", state));
    }
    let hidden_inputs: String = fields
        .into_iter()
        .map(|(name, value)| format!(r#"<input type="hidden" name="{name}" value="{}">"#, escape_html(value)))
        .collect();

    let name = escape_html(&escape_hidden(&client.name));
    let id = escape_html(&escape_hidden(&client.id));
    let redirect = escape_html(&escape_hidden(redirect_uri));
    let registered = client.registered_at;
    // A browser turns CRLF into LF before it hashes the style, so the hash in the policy must be of that text.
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
{hidden_inputs}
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

    // The policy has no form-action, because browsers would apply it to the redirect to the client, and to any later
    // one.
    let policy = format!("default-src 'none'; style-src {}; base-uri 'none'; frame-ancestors 'none'", csp_hash(&style));
    // Under no-referrer the form would be sent with `Origin: null`, and refused.
    with_header(html_response(status, html, &policy), header::REFERRER_POLICY, "same-origin")
}

fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}
