//! Starting a listener, and what it asks of every request.

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

use super::*;

const LONGEST_BODY: usize = 32 << 20;

#[test]
fn it_announces_itself_in_lines_that_scripts_parse() {
    let mut site = Site::new();
    let made_up = Server::start(&site);
    assert!(made_up.token.len() == 32 && hex::decode(&made_up.token).is_ok(), "{}", made_up.token);

    site.set("MELRA_HTTP_TOKEN", " a b&c\n");
    site.set("MELRA_HTTP_PORT", "not a port, and --port wins");
    let server = Server::with(&site, &["serve", "--http", "--port", "0"]);
    let origin = &server.origin;
    assert_starts(origin, "http://127.0.0.1:");
    let expected = format!(
        "MELRA HTTP server listening on {origin}\n  Console: {origin}/?token=a+b%26c\n  MCP:     {origin}/mcp\n  Token:   a b&c\n"
    );
    assert_eq!(server.process.stderr(), expected);
    assert_eq!(server.bare("GET /?token=a+b%26c").send().status, 200);

    let taken = origin.rsplit(':').next().unwrap();
    assert_starts(site.melra(&["serve", "--http", "--port", taken]).error(), "http_port_unavailable");
    assert_starts(site.melra(&["serve", "--http"]).error(), "environment_invalid: MELRA_HTTP_PORT");
    for misuse in ["--port 0", "--open", "--socket s --http", "--socket s --port 0", "--socket s --open"] {
        let words: Vec<_> = ["serve"].into_iter().chain(misuse.split(' ')).collect();
        assert_has(site.melra(&words).error(), "Usage:");
    }
    server.stop();
}

#[test]
fn a_refused_request_changes_nothing() {
    let site = Site::new();
    let server = Server::start(&site);
    let task = server.call("melra_plan", write("note", "sent"));
    let execute = || server.tool("melra_execute", approved(&task));
    let padded = |size: usize| {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "melra_execute", "arguments": approved(&task)}});
        let mut body = message.to_string().into_bytes();
        body.resize(size, b' ');
        server.on(&server.session(), "", json!({})).body(body)
    };
    let elsewhere = "http://elsewhere.test";
    let cases = [
        (execute().header("host", "rebound.test"), "421 host_not_allowed"),
        (execute().header("host", "localhost.rebound.test:80"), "421 host_not_allowed"),
        (execute().header("host", "localhost:80@rebound.test"), "421 host_not_allowed"),
        (execute().without("host"), "421 host_not_allowed"),
        (execute().header("host", "rebound.test").bearer("wrong"), "421 host_not_allowed"),
        (execute().without("authorization"), "401 unauthorized"),
        (execute().bearer(""), "401 unauthorized"),
        (execute().bearer(&server.token[1..]), "401 unauthorized"),
        (execute().bearer("wrong").header("origin", elsewhere), "401 unauthorized"),
        (execute().header("origin", elsewhere), "403 origin_not_allowed"),
        (execute().header("origin", "null"), "403 origin_not_allowed"),
        (execute().header("origin", "http://127.0.0.1:1"), "403 origin_not_allowed"),
        (padded(LONGEST_BODY + 1), "413 request_body_too_large"),
        (padded(LONGEST_BODY + 1).chunked(), "413 request_body_too_large"),
        (padded(LONGEST_BODY).bearer("wrong"), "401 unauthorized"),
    ];
    for (ask, expected) in cases {
        let reply = ask.send();
        assert_eq!((reply.refusal().as_str(), reply.header("cache-control")), (expected, "no-store"));
    }
    assert_eq!((site.read("note"), &site.inspect(&task)["task"]["status"]), (None, &json!("awaiting_approval")));

    let largest = padded(LONGEST_BODY).header("host", "LocalHost:1").header("origin", "http://localhost:1");
    assert_eq!(result(&largest.send()).unwrap()["task"]["status"], "verified_success");
    assert_eq!(site.read("note").as_deref(), Some("sent"));
}

#[test]
fn routing_comes_after_the_token_and_offers_no_way_to_approve() {
    let site = Site::new();
    let server = Server::start(&site);
    let task = server.call("melra_plan", write("note", "sent"));
    for line in ["GET /", "GET /nowhere", "GET /api/tasks?token=", "OPTIONS /mcp"] {
        assert_eq!(server.bare(line).send().refusal(), "401 unauthorized", "{line}");
    }
    let by_query = server.bare(&format!("GET /api/tasks?token={}", server.token));
    assert_eq!(by_query.clone().header("host", "[::1]:9").send().status, 200);
    assert_eq!(by_query.bearer("wrong").send().status, 401);
    assert_eq!(server.ask("GET /nowhere?x=1").send().json(404), json!({"error": "not_found", "path": "/nowhere"}));
    assert_eq!(server.ask("POST /pair").send().refusal(), "404 not_found");
    let approve = format!("/api/tasks/{}/approve", id(&task));
    assert_eq!(server.ask(&format!("GET {approve}")).send().refusal(), "404 not_found");
    for line in ["POST /", "DELETE /api/tasks", "OPTIONS /mcp", &format!("POST {approve}")] {
        let reply = server.ask(line).header("origin", &server.origin).send();
        assert_eq!(reply.refusal(), "405 method_not_allowed", "{line}");
        assert_eq!(reply.header("access-control-allow-origin"), "");
    }
}

#[test]
fn the_page_is_one_document_whose_policy_allows_only_its_own_code() {
    let site = Site::new();
    let page = Server::start(&site).ask("GET /index.html").send();
    let hashes = |tag: &str| {
        let blocks = page.body.split(&format!("<{tag}>")).skip(1).map(String::from).collect::<Vec<_>>();
        assert!(!blocks.is_empty(), "no {tag}");
        let hash = |rest: &String| Sha256::digest(rest.split_once(&format!("</{tag}>")).unwrap().0);
        blocks
            .iter()
            .map(|rest| format!("'sha256-{}'", BASE64_STANDARD.encode(hash(rest))))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src 'self' data:; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'",
        hashes("script"),
        hashes("style")
    );
    assert_eq!(page.header("content-security-policy"), policy);
    assert!(!page.body.contains("<script src") && !page.body.contains("<link rel=\"stylesheet\""));
    let others = ["x-frame-options", "x-content-type-options", "referrer-policy", "cache-control"];
    assert_eq!(others.map(|name| page.header(name)), ["DENY", "nosniff", "no-referrer", "no-store"]);
}

#[test]
fn the_browser_gets_a_code_that_works_once_and_never_the_token() {
    let mut site = Site::new();
    site.set("MELRA_HTTP_TOKEN", "the-operators");
    fake_opener(&mut site, 3);
    let server = Server::with(&site, &["serve", "--http", "--open"]);
    let Opened { url, environment, .. } = opened(&site);
    assert!(!url.contains("the-operators") && !environment.contains("the-operators"), "{url} {environment}");
    eventually("the failed launch is reported", || server.process.stderr().contains("open the Console URL yourself"));

    for wrong in ["GET /open", "GET /open?code=0123", "GET /open?code=the-operators"] {
        assert_eq!(server.bare(wrong).send().refusal(), "403 open_code_invalid");
    }
    let open = server.bare(&format!("GET {}", url.strip_prefix(&server.origin).unwrap()));
    let first = open.send();
    assert_eq!((first.status, first.header("location")), (303, "/?token=the-operators"));
    assert_eq!(open.send().refusal(), "403 open_code_used");
}
