//! Tests of `melra serve --socket`, which listens on a Unix socket.

use std::os::unix::{fs::symlink, net::UnixDatagram};

use super::*;

#[test]
fn a_socket_is_private_needs_the_token_and_goes_with_its_server() {
    let fixture = Fixture::new();
    let path = fixture.root.join("s");
    let serve = ["serve", "--socket", path.to_str().unwrap()];
    let mut killed = TestServer::start_with_arguments(&fixture, &serve);
    killed.process.signal(Signal::KILL);
    killed.process.finish();
    assert!(path.exists());

    let server = TestServer::start_with_arguments(&fixture, &serve);
    let announced = format!("MELRA server listening on Unix socket {} (mode 0600)\n  MCP:", path.display());
    assert_starts_with(&server.process.stderr(), &announced);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_starts_with(fixture.run_melra(&serve).expect_error(), "socket_in_use");

    for line in ["POST /mcp", "GET /.well-known/oauth-protected-resource"] {
        assert_eq!(server.anonymous_request(line).send().expect_json(401), json!({"error": "unauthorized"}));
    }
    let plan = server
        .stateless_call("melra_plan", system_info())
        .header("host", "%2Fany%2Fname")
        .header("origin", "http://any.test");
    assert_eq!(tool_result(&plan.send()).unwrap()["status"], "planned");
    assert_eq!(server.get("/api/tasks")["counts"]["planned"], 1);
    assert_eq!(server.request("GET /").send().status, 200);

    let listen = server.request("GET /mcp").header("accept", "text/event-stream");
    let stream = listen.header("mcp-session-id", &server.open_session()).send_streaming();
    server.stop();
    assert_eq!(stream.finish().status, 200);
    assert!(!path.exists());
}

#[test]
fn what_is_at_the_path_is_left_as_it_is() {
    let fixture = Fixture::new();
    let in_workspace = |name: &str| fixture.workspace.join(name);
    fixture.write_file("file", "kept");
    fs::create_dir(in_workspace("folder")).unwrap();
    symlink(in_workspace("absent"), in_workspace("link")).unwrap();
    let _of_another_kind = UnixDatagram::bind(in_workspace("datagram")).unwrap();
    let cases = [
        ("file", "socket_path_exists"),
        ("folder", "socket_path_exists"),
        ("link", "socket_path_exists"),
        ("datagram", "socket_path_unusable"),
        ("absent/s", "socket_path_unusable"),
        (&"long".repeat(40), "socket_path_unusable"),
    ];

    for (name, code) in cases {
        assert_starts_with(fixture.run_melra(&["serve", "--socket", name]).expect_error(), code);
    }
    assert_eq!(
        (fixture.read_file("file").as_deref(), fs::read_dir(&fixture.workspace).unwrap().count()),
        (Some("kept"), 4)
    );
    assert!(in_workspace("link").is_symlink() && !fixture.home.exists());
}

#[test]
fn a_server_removes_only_its_own_socket() {
    let mut fixture = Fixture::new();
    let path = fixture.root.join("s");
    let serve = ["serve", "--socket", path.to_str().unwrap()];
    let first = TestServer::start_with_arguments(&fixture, &serve);
    fs::remove_file(&path).unwrap();
    let second = TestServer::start_with_arguments(&fixture, &serve);

    first.stop();
    assert_eq!(second.get("/api/capabilities")["product"], "MELRA");
    second.stop();

    fixture.set_policy("{");
    assert_starts_with(fixture.run_melra(&serve).expect_error(), "policy_invalid");
    assert!(!path.exists());
}
