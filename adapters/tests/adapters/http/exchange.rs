//! What reaches the server and what comes back, and the rules for headers, proxies, TLS and destinations.

use melra_core::adapter::{Observation, Verdict};
use serde_json::json;

use super::{
    fixture::{adapter_with_policy, observe, send, send_with},
    server::{AfterReply, TestServer, format_reply},
};
use crate::support::{is_rerun, refusal, rerun_with};

#[tokio::test]
async fn a_request_arrives_as_it_was_asked_and_its_response_is_described() {
    let server =
        TestServer::with_raw_reply(format_reply("201 Made It", "X-Tag: a\r\nX-Tag: b\r\n", "é"), AfterReply::KeepOpen);
    let url = server.url("/orders?page=2");
    let headers = json!({"X-Note": "hi", "Accept-Encoding": "gzip", "Idempotency-Key": "theirs"});
    let fields = json!({"method": "POST", "url": url, "headers": headers, "content": "body", "idempotencyKey": "k1"});

    let result = json!({
        "success": true, "status": 201, "statusText": "Made It", "headers": {"content-length": "2", "x-tag": "a, b"},
        "content": "é", "bytes": 2, "truncated": false, "url": url, "method": "POST", "credentials": [],
        "idempotencyKey": "k1",
    });
    assert_eq!(send(fields).await.unwrap().result, result);
    let [request] = &server.requests()[..] else { panic!("one request was due") };
    assert!(request.starts_with("POST /orders?page=2 HTTP/1.1\r\n") && request.ends_with("\r\n\r\nbody"), "{request}");
    for line in ["x-note: hi", "idempotency-key: k1", "accept-encoding: identity"] {
        assert!(request.lines().any(|sent| sent == line), "{request}");
    }
    assert!(!request.contains("theirs") && !request.contains("gzip"), "{request}");
}

#[tokio::test]
async fn each_request_has_its_own_connection_and_localhost_needs_no_lookup() {
    let server = TestServer::with_status("200 OK", "");
    let adapter = adapter_with_policy(json!({}));
    for host in ["localhost", "localhost", "app.localhost"] {
        let url = format!("http://{host}:{}/", server.address.port());
        let output = send_with(&adapter, json!({"method": "POST", "url": url})).await.unwrap();
        assert_eq!(output.result["statusText"], "OK");
        let request = server.requests().pop().unwrap();
        assert!(request.contains(&format!("host: {host}:")) && request.contains("content-length: 0"), "{request}");
    }
}

#[tokio::test]
async fn a_redirect_is_returned_and_not_followed() {
    let elsewhere = TestServer::with_status("200 OK", "");
    let server = TestServer::with_raw_reply(
        format_reply("307 Go", &format!("Location: {}\r\n", elsewhere.url("/")), ""),
        AfterReply::KeepOpen,
    );
    let output = send(json!({"url": server.url("/")})).await.unwrap();
    assert_eq!(output.verdict, Verdict::Declined("http_status:307".into()));
    assert_eq!(output.result["headers"]["location"], elsewhere.url("/"));
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn a_proxy_in_the_environment_is_not_used() {
    if !is_rerun() {
        let proxy = TestServer::with_status("200 OK", "");
        let url = proxy.url("");
        let none = "".as_ref();
        rerun_with(&[
            ("HTTP_PROXY", url.as_ref()),
            ("ALL_PROXY", url.as_ref()),
            ("NO_PROXY", none),
            ("no_proxy", none),
        ]);
        return assert!(proxy.requests().is_empty());
    }
    let server = TestServer::with_status("200 OK", "direct");
    assert_eq!(send(json!({"url": server.url("/")})).await.unwrap().result["content"], "direct");
}

// Only there does the environment choose the platform's roots.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn https_reaches_only_a_server_that_the_platform_trusts_under_that_name() {
    use melra_core::adapter::Fault;
    if !is_rerun() {
        let roots = tempfile::NamedTempFile::new().unwrap();
        return rerun_with(&[("SSL_CERT_FILE", roots.path().as_ref())]);
    }
    let (trusted, certificate) = TestServer::with_tls(format_reply("200 OK", "", "private"));
    let (untrusted, _) = TestServer::with_tls(format_reply("200 OK", "", ""));
    std::fs::write(std::env::var("SSL_CERT_FILE").unwrap(), certificate).unwrap();
    let post = |host, server: &TestServer| {
        send(json!({"method": "POST", "url": format!("https://{host}:{}/?key=hush", server.address.port())}))
    };

    assert_eq!(post("localhost", &trusted).await.unwrap().result["content"], "private");
    for outcome in [post("localhost", &untrusted).await, post("other.localhost", &trusted).await] {
        let Err(Fault::Unreachable(reason)) = &outcome else { panic!("{outcome:?}") };
        assert!(reason.starts_with("http_tls_failed") && !reason.contains("hush"), "{reason}");
    }
    assert_eq!((trusted.requests().len(), untrusted.requests().len()), (1, 0));
}

#[tokio::test]
async fn a_body_is_cut_at_the_cap_without_waiting_for_its_end() {
    let exact = TestServer::with_status("200 OK", &"x".repeat(1000));
    let endless =
        TestServer::with_raw_reply(format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(1001)), AfterReply::KeepOpen);
    for (server, truncated) in [(exact, false), (endless, true)] {
        let result = send(json!({"url": server.url("/"), "maxResponseBytes": 1000})).await.unwrap().result;
        assert_eq!((&result["bytes"], &result["truncated"]), (&json!(1000), &json!(truncated)));
        assert_eq!(result["content"], "x".repeat(1000));
    }
}

#[tokio::test]
async fn a_header_cannot_reframe_or_reroute_the_request() {
    let server = TestServer::with_status("200 OK", "");
    let cases = [
        ("X-Note", "a\r\nX-More: b", "http_header_value_invalid:x-note"),
        ("X Note", "a", "http_header_name_invalid"),
        ("X-Note\r\n", "a", "http_header_name_invalid"),
        ("HOST", "other.localhost", "http_header_not_allowed:host"),
        ("Content-Length", "0", "http_header_not_allowed:content-length"),
        ("Transfer_Encoding", "chunked", "http_header_not_allowed:transfer_encoding"),
        ("Connection", "close, Content-Length", "http_header_not_allowed:connection"),
        ("X-HTTP-Method-Override", "DELETE", "http_header_not_allowed:x-http-method-override"),
    ];
    for (name, value, code) in cases {
        assert_eq!(refusal(send(json!({"url": server.url("/"), "headers": {name: value}})).await), code);
    }
    let split_key = json!({"url": server.url("/"), "idempotencyKey": "a\nb"});
    assert_eq!(refusal(send(split_key).await), "http_header_value_invalid:idempotency-key");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn the_network_rules_hold_for_requests_and_for_evidence() {
    let server = TestServer::with_status("200 OK", "");
    let address = server.address;
    let port = server.address.port();
    let cases = [
        (json!({}), format!("ftp://{address}/"), "destination_protocol_not_allowed"),
        (json!({}), format!("http://me:hush@{address}/"), "destination_credentials_not_allowed"),
        (json!({"allowLocalhost": false}), server.url("/"), "destination_private_blocked"),
        (json!({"allowLocalhost": false}), format!("http://a.localhost:{port}/"), "destination_private_blocked"),
        (json!({"allowedDomains": ["a.localhost"]}), server.url("/"), "destination_domain_not_allowed"),
    ];
    for (policy, url, code) in cases {
        let adapter = adapter_with_policy(policy);
        assert_eq!(refusal(send_with(&adapter, json!({"url": url})).await), code);
        assert_eq!(observe(&adapter, url).await, Observation::Unanswerable(code.into()));
    }
    assert!(server.requests().is_empty());
}
