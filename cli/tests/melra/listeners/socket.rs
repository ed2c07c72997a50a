//! `serve --socket`

use std::os::unix::{fs::symlink, net::UnixDatagram};

use super::*;

#[test]
fn a_socket_is_private_needs_the_token_and_goes_with_its_server() {
    let site = Site::new();
    let path = site.root.join("s");
    let serve = ["serve", "--socket", path.to_str().unwrap()];
    let mut killed = Server::with(&site, &serve);
    killed.process.signal(Signal::KILL);
    killed.process.finish();
    assert!(path.exists());

    let server = Server::with(&site, &serve);
    let announced = format!("MELRA server listening on Unix socket {} (mode 0600)\n  MCP:", path.display());
    assert_starts(&server.process.stderr(), &announced);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_starts(site.melra(&serve).error(), "socket_in_use");

    for line in ["POST /mcp", "GET /.well-known/oauth-protected-resource"] {
        assert_eq!(server.bare(line).send().json(401), json!({"error": "unauthorized"}));
    }
    let plan = server.tool("melra_plan", info()).header("host", "%2Fany%2Fname").header("origin", "http://any.test");
    assert_eq!(result(&plan.send()).unwrap()["status"], "planned");
    assert_eq!(server.get("/api/tasks")["counts"]["planned"], 1);
    assert_eq!(server.ask("GET /").send().status, 200);

    let listen = server.ask("GET /mcp").header("accept", "text/event-stream");
    let stream = listen.header("mcp-session-id", &server.session()).open();
    server.stop();
    assert_eq!(stream.finish().status, 200);
    assert!(!path.exists());
}

#[test]
fn what_is_at_the_path_is_left_as_it_is() {
    let site = Site::new();
    let at = |name: &str| site.workspace.join(name);
    site.write("file", "kept");
    fs::create_dir(at("folder")).unwrap();
    symlink(at("absent"), at("link")).unwrap();
    let _of_another_kind = UnixDatagram::bind(at("datagram")).unwrap();
    let cases = [
        ("file", "socket_path_exists"),
        ("folder", "socket_path_exists"),
        ("link", "socket_path_exists"),
        ("datagram", "socket_path_unusable"),
        ("absent/s", "socket_path_unusable"),
        (&"long".repeat(40), "socket_path_unusable"),
    ];
    for (name, code) in cases {
        assert_starts(site.melra(&["serve", "--socket", name]).error(), code);
    }
    assert_eq!((site.read("file").as_deref(), fs::read_dir(&site.workspace).unwrap().count()), (Some("kept"), 4));
    assert!(at("link").is_symlink() && !site.home.exists());
}

#[test]
fn a_server_removes_only_its_own_socket() {
    let mut site = Site::new();
    let path = site.root.join("s");
    let serve = ["serve", "--socket", path.to_str().unwrap()];
    let first = Server::with(&site, &serve);
    fs::remove_file(&path).unwrap();
    let second = Server::with(&site, &serve);
    first.stop();
    assert_eq!(second.get("/api/capabilities")["product"], "MELRA");
    second.stop();

    site.set_policy("{");
    assert_starts(site.melra(&serve).error(), "policy_invalid");
    assert!(!path.exists());
}
