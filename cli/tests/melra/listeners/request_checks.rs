//! Tests of starting an HTTP listener, and of the checks that it makes on every request.

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

use super::*;

/// The size of the largest request body that the listener accepts.
const MAX_BODY_BYTES: usize = 32 << 20;

#[test]
fn a_listener_announces_itself_in_lines_that_scripts_parse() {
    let mut fixture = Fixture::new();
    let with_generated_token = TestServer::start(&fixture);
    assert!(
        with_generated_token.token.len() == 32 && hex::decode(&with_generated_token.token).is_ok(),
        "{}",
        with_generated_token.token
    );

    fixture.set_env("MELRA_HTTP_TOKEN", " a b&c\n");
    fixture.set_env("MELRA_HTTP_PORT", "not a port, and --port wins");
    let server = TestServer::start_with_arguments(&fixture, &["serve", "--http", "--port", "0"]);
    let origin = &server.origin;
    assert_starts_with(origin, "http://127.0.0.1:");
    let expected = format!(
        "MELRA HTTP server listening on {origin}\n  Console: {origin}/?token=a+b%26c\n  MCP:     {origin}/mcp\n  Token:   a b&c\n"
    );
    assert_eq!(server.process.stderr(), expected);
    assert_eq!(server.anonymous_request("GET /?token=a+b%26c").send().status, 200);

    let port_in_use = origin.rsplit(':').next().unwrap();
    assert_starts_with(
        fixture.run_melra(&["serve", "--http", "--port", port_in_use]).expect_error(),
        "http_port_unavailable",
    );
    assert_starts_with(fixture.run_melra(&["serve", "--http"]).expect_error(), "environment_invalid: MELRA_HTTP_PORT");
    for misuse in ["--port 0", "--open", "--socket s --http", "--socket s --port 0", "--socket s --open"] {
        let words: Vec<_> = ["serve"].into_iter().chain(misuse.split(' ')).collect();
        assert_contains(fixture.run_melra(&words).expect_error(), "Usage:");
    }
    server.stop();
}

#[test]
fn a_refused_request_changes_nothing() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let task = server.call("melra_plan", file_write("note", "sent"));
    let execute = || server.stateless_call("melra_execute", execute_arguments(&task));
    let padded = |size: usize| {
        let params = json!({"name": "melra_execute", "arguments": execute_arguments(&task)});
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let mut body = message.to_string().into_bytes();
        body.resize(size, b' ');
        server.session_call(&server.open_session(), "", json!({})).body(body)
    };
    let elsewhere = "http://elsewhere.test";
    let cases = [
        (execute().header("host", "rebound.test"), "421 host_not_allowed"),
        (execute().header("host", "localhost.rebound.test:80"), "421 host_not_allowed"),
        (execute().header("host", "localhost:80@rebound.test"), "421 host_not_allowed"),
        (execute().without_header("host"), "421 host_not_allowed"),
        (execute().header("host", "rebound.test").bearer("wrong"), "421 host_not_allowed"),
        (execute().without_header("authorization"), "401 unauthorized"),
        (execute().bearer(""), "401 unauthorized"),
        (execute().bearer(&server.token[1..]), "401 unauthorized"),
        (execute().bearer("wrong").header("origin", elsewhere), "401 unauthorized"),
        (execute().header("origin", elsewhere), "403 origin_not_allowed"),
        (execute().header("origin", "null"), "403 origin_not_allowed"),
        (execute().header("origin", "http://127.0.0.1:1"), "403 origin_not_allowed"),
        (padded(MAX_BODY_BYTES + 1), "413 request_body_too_large"),
        (padded(MAX_BODY_BYTES + 1).chunked(), "413 request_body_too_large"),
        (padded(MAX_BODY_BYTES).bearer("wrong"), "401 unauthorized"),
    ];

    for (request, expected) in cases {
        let reply = request.send();
        assert_eq!((reply.status_and_error().as_str(), reply.header("cache-control")), (expected, "no-store"));
    }
    assert_eq!(
        (fixture.read_file("note"), &fixture.inspect(&task)["task"]["status"]),
        (None, &json!("awaiting_approval"))
    );

    let largest = padded(MAX_BODY_BYTES).header("host", "LocalHost:1").header("origin", "http://localhost:1");
    assert_eq!(tool_result(&largest.send()).unwrap()["task"]["status"], "verified_success");
    assert_eq!(fixture.read_file("note").as_deref(), Some("sent"));
}

#[test]
fn routing_comes_after_the_token_and_offers_no_way_to_approve() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let task = server.call("melra_plan", file_write("note", "sent"));
    for line in ["GET /", "GET /nowhere", "GET /api/tasks?token=", "OPTIONS /mcp"] {
        assert_eq!(server.anonymous_request(line).send().status_and_error(), "401 unauthorized", "{line}");
    }

    let by_query = server.anonymous_request(&format!("GET /api/tasks?token={}", server.token));
    assert_eq!(by_query.clone().header("host", "[::1]:9").send().status, 200);
    assert_eq!(by_query.bearer("wrong").send().status, 401);
    assert_eq!(
        server.request("GET /nowhere?x=1").send().expect_json(404),
        json!({"error": "not_found", "path": "/nowhere"})
    );
    assert_eq!(server.request("POST /pair").send().status_and_error(), "404 not_found");
    let approve = format!("/api/tasks/{}/approve", id_of(&task));
    assert_eq!(server.request(&format!("GET {approve}")).send().status_and_error(), "404 not_found");
    for line in ["POST /", "DELETE /api/tasks", "OPTIONS /mcp", &format!("POST {approve}")] {
        let reply = server.request(line).header("origin", &server.origin).send();
        assert_eq!(reply.status_and_error(), "405 method_not_allowed", "{line}");
        assert_eq!(reply.header("access-control-allow-origin"), "");
    }
}

#[test]
fn the_page_is_one_document_whose_policy_allows_only_its_own_code() {
    let fixture = Fixture::new();
    let page = TestServer::start(&fixture).request("GET /index.html").send();
    let hashes = |tag: &str| {
        let opening_tag = format!("<{tag}>");
        let blocks: Vec<_> = page.body.split(&opening_tag).skip(1).collect();
        assert!(!blocks.is_empty(), "no {tag}");

        let mut sources = Vec::new();
        for block in blocks {
            let (code, _) = block.split_once(&format!("</{tag}>")).unwrap();
            sources.push(format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(code))));
        }
        sources.join(" ")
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
    let mut fixture = Fixture::new();
    fixture.set_env("MELRA_HTTP_TOKEN", "the-operators");

    install_fake_opener(&mut fixture, 3);
    let server = TestServer::start_with_arguments(&fixture, &["serve", "--http", "--open"]);
    let OpenerCall { url, environment, .. } = await_opener_call(&fixture);
    assert!(!url.contains("the-operators") && !environment.contains("the-operators"), "{url} {environment}");
    wait_until("the failed launch is reported", || server.process.stderr().contains("open the Console URL yourself"));

    for wrong in ["GET /open", "GET /open?code=0123", "GET /open?code=the-operators"] {
        assert_eq!(server.anonymous_request(wrong).send().status_and_error(), "403 open_code_invalid");
    }
    let open = server.anonymous_request(&format!("GET {}", url.strip_prefix(&server.origin).unwrap()));
    let first = open.send();
    assert_eq!((first.status, first.header("location")), (303, "/?token=the-operators"));
    assert_eq!(open.send().status_and_error(), "403 open_code_used");
}
