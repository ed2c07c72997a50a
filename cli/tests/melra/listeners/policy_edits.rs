//! Tests that a server on a port or a socket follows an edit of its policy.

use super::*;

#[test]
fn calls_and_the_api_follow_an_edit() {
    for is_on_socket in [false, true] {
        let mut fixture = Fixture::with_policy(json!({}));
        let socket = fixture.root.join("melra.sock").display().to_string();
        let arguments: &[&str] = if is_on_socket { &["serve", "--socket", &socket] } else { &["serve", "--http"] };
        let server = TestServer::start_with_arguments(&fixture, arguments);

        fixture.set_policy(json!({"version": "2"}).to_string());
        assert_eq!(server.get("/api/capabilities")["policy"]["version"], "2");
        fixture.set_policy(json!({"mutations": "deny"}).to_string());
        assert_eq!(server.call("melra_plan", file_write("a", "x"))["status"], "policy_blocked");
        fixture.set_policy("{");
        assert_starts_with(as_str(&server.get("/api/capabilities")["policyError"]), "policy_invalid");
    }
}

#[test]
fn oauth_ends_when_the_policy_turns_to_enforced_mode() {
    let mut fixture = Fixture::with_policy(json!({}));
    let server = TestServer::start(&fixture);
    let metadata = || server.anonymous_request("GET /.well-known/oauth-authorization-server").send();
    metadata().expect_json(200);

    fixture.set_policy(json!({"mode": "enforced"}).to_string());
    metadata().expect_json(401);
}
