//! Tests of the listener's OAuth flow, and of `melra clients`.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use super::{http_client::url_encode, *};

/// The redirect URI of the test's client. Its query must survive the redirect.
const REDIRECT_URI: &str = "app://back/in?kept=1";
/// The PKCE code verifier of the test's client.
const PKCE_VERIFIER: &str = "a-verifier-that-is-at-least-forty-three-characters-long";

/// Returns the S256 challenge for [`PKCE_VERIFIER`].
fn pkce_challenge() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(PKCE_VERIFIER))
}

/// Prepares a dynamic client registration with this metadata.
fn registration_request(server: &TestServer, metadata: Value) -> HttpRequest {
    server.anonymous_request("POST /oauth/register").json_body(&metadata)
}

/// Registers a client under this name, and returns its id.
fn register_client(server: &TestServer, name: &str) -> String {
    let client = registration_request(server, json!({"client_name": name, "redirect_uris": [REDIRECT_URI]}))
        .send()
        .expect_json(201);
    as_str(&client["client_id"]).into()
}

/// Submits the consent form as an operator who approves. The server takes the first field of each name, so `changes`
/// override the defaults.
fn submit_consent(server: &TestServer, client: &str, changes: &[(&str, &str)]) -> HttpResponse {
    let defaults = [
        ("client_id", client),
        ("redirect_uri", REDIRECT_URI),
        ("code_challenge", &pkce_challenge()),
        ("state", "a&b"),
        ("decision", "approve"),
        ("operator_token", &server.token),
    ];
    server
        .anonymous_request("POST /oauth/authorize")
        .header("origin", &server.origin)
        .form_body(&[changes, &defaults].concat())
        .send()
}

/// Approves the client, and returns the authorization code from the redirect.
fn obtain_code(server: &TestServer, client: &str) -> String {
    let reply = submit_consent(server, client, &[]);
    assert_eq!(reply.status, 302);
    let rest = reply.header("location").strip_prefix(&format!("{REDIRECT_URI}&code=")).unwrap();
    rest.strip_suffix("&state=a%26b").unwrap().into()
}

/// Exchanges an authorization code at the token endpoint. The fields in `changes` override the defaults.
fn redeem_code(server: &TestServer, client: &str, code: &str, changes: &[(&str, &str)]) -> HttpResponse {
    let defaults =
        [("grant_type", "authorization_code"), ("code", code), ("client_id", client), ("code_verifier", PKCE_VERIFIER)];
    server.anonymous_request("POST /oauth/token").form_body(&[changes, &defaults].concat()).send()
}

/// Takes a registered client through consent and the code exchange, and returns its access token.
fn obtain_token(server: &TestServer, client: &str) -> String {
    as_str(&redeem_code(server, client, &obtain_code(server, client), &[]).expect_json(200)["access_token"]).into()
}

/// Reads the file in which the server keeps its clients and tokens.
fn read_oauth_file(fixture: &Fixture) -> Value {
    serde_json::from_slice(&fs::read(fixture.home.join("oauth.json")).unwrap()).unwrap()
}

#[test]
fn a_refusal_leads_to_the_metadata_only_where_oauth_is_offered() {
    let mut fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let origin = &server.origin;
    let refused = server.anonymous_request("POST /mcp").send();
    let url = format!("{origin}/.well-known/oauth-protected-resource");
    assert_eq!(refused.expect_json(401), json!({"error": "unauthorized", "oauth": url}));
    assert_eq!(refused.header("www-authenticate"), format!("Bearer resource_metadata=\"{url}\""));
    for suffix in ["", "/mcp"] {
        let document =
            |name| server.anonymous_request(&format!("GET /.well-known/{name}{suffix}")).send().expect_json(200);
        assert_eq!(document("oauth-protected-resource")["resource"], format!("{origin}/mcp"));
        assert_eq!(document("oauth-authorization-server")["token_endpoint"], format!("{origin}/oauth/token"));
        assert_eq!(document("openid-configuration"), document("oauth-authorization-server"));
    }

    let token = obtain_token(&server, &register_client(&server, "app"));
    let enforced = TestServer::start_with_arguments(&fixture, &["serve", "--http", "--mode", "enforced"]);
    fixture.set_env("MELRA_HTTP_OAUTH", "0");
    for closed in [enforced, TestServer::start(&fixture)] {
        for request in [
            closed.initialize().bearer(&token),
            registration_request(&closed, json!({"redirect_uris": [REDIRECT_URI]})),
        ] {
            assert_eq!(request.send().expect_json(401), json!({"error": "unauthorized"}));
        }
    }
}

#[test]
fn only_an_app_that_returns_to_this_machine_may_register() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let register_uris = |uris: Value| registration_request(&server, json!({"redirect_uris": uris}));
    let barred = [
        "https://elsewhere.test/cb",
        "http://localhost.elsewhere.test/",
        "http://localhost@elsewhere.test/",
        "JavaScript:alert(1)",
        "java\nscript:alert(1)",
        "data:text/html,hi",
        "file:///cb",
        "blob:x",
        "vbscript:x",
        "app://cb#fragment",
        "/relative",
    ];
    for uris in barred.map(|uri| json!([uri])).into_iter().chain([json!([]), json!([7]), Value::Null]) {
        assert_eq!(register_uris(uris.clone()).send().status_and_error(), "400 invalid_redirect_uri", "{uris}");
    }
    let valid_request = || register_uris(json!([REDIRECT_URI]));
    assert_eq!(valid_request().header("content-type", "text/plain").send().status_and_error(), "415 json_required");
    assert_eq!(valid_request().header("origin", &server.origin).send().status_and_error(), "403 origin_not_allowed");
    assert_eq!(valid_request().body("{").send().status_and_error(), "400 invalid_client_metadata");
    assert!(!fixture.home.join("oauth.json").exists());

    let among_others = [&barred[..], &[REDIRECT_URI]].concat();
    assert_eq!(register_uris(json!(among_others)).send().expect_json(201)["redirect_uris"], json!([REDIRECT_URI]));
    let uris = ["http://127.0.0.1:9/cb", "https://localhost/cb", "http://[::1]:9", "com.example.app:/cb"].repeat(3);
    let client = register_uris(json!(uris)).send().expect_json(201);
    assert_eq!((&client["redirect_uris"], as_str(&client["client_name"])), (&json!(uris[..10]), "unnamed client"));
    let expected =
        "client_id client_id_issued_at client_name grant_types redirect_uris response_types token_endpoint_auth_method";
    assert_eq!((sorted_keys(&client).as_str(), as_str(&client["client_id"]).len()), (expected, 32));
    assert_eq!(server.initialize().bearer(as_str(&client["client_id"])).send().status, 401);
}

/// The bodies follow `fetchDynamicRegistration` in VS Code, and the client metadata in `@cursor/sdk` 1.0.18.
#[test]
fn vs_code_and_cursor_register_and_return_to_any_loopback_port() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let vs_code = json!({
        "client_name": "Visual Studio Code", "client_uri": "https://code.visualstudio.com",
        "grant_types": ["authorization_code"], "response_types": ["code"],
        "redirect_uris": ["https://insiders.vscode.dev/redirect", "https://vscode.dev/redirect", "http://127.0.0.1/", "http://127.0.0.1:33418/"],
        "scope": "melra", "token_endpoint_auth_method": "none", "application_type": "native",
    });
    let own_scheme = "cursor://anysphere.cursor-mcp/oauth/callback";
    let cursor = json!({
        "redirect_uris": [own_scheme, "https://www.cursor.com/agents/mcp/oauth/callback", "http://localhost:8787/callback"],
        "token_endpoint_auth_method": "none", "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"], "client_name": "Cursor",
    });
    for (metadata, kept, moved, refused) in [
        (
            vs_code,
            ["http://127.0.0.1/", "http://127.0.0.1:33418/"],
            "http://127.0.0.1:50123/",
            ["https://vscode.dev/redirect", "http://127.0.0.1:50123/other", "http://127.0.0.2:33418/"],
        ),
        (
            cursor,
            [own_scheme, "http://localhost:8787/callback"],
            "http://localhost:50123/callback",
            [
                "cursor://anysphere.cursor-mcp:1/oauth/callback",
                "https://localhost:8787/callback",
                "http://localhost:1@elsewhere.test/callback",
            ],
        ),
    ] {
        let registered = registration_request(&server, metadata).send().expect_json(201);
        assert_eq!(registered["redirect_uris"], json!(kept));
        let client = as_str(&registered["client_id"]);
        for uri in refused {
            assert_eq!(
                submit_consent(&server, client, &[("redirect_uri", uri)]).status_and_error(),
                "400 invalid_request",
                "{uri}"
            );
        }
        // A code is redeemed only with the address that it was sent to.
        for (at_exchange, status) in [(moved, 200), (kept[1], 400)] {
            let approved = submit_consent(&server, client, &[("redirect_uri", moved)]);
            let query = approved.header("location").strip_prefix(&format!("{moved}?code=")).unwrap();
            let code = query.split('&').next().unwrap();
            assert_eq!(redeem_code(&server, client, code, &[("redirect_uri", at_exchange)]).status, status);
        }
    }
}

#[test]
fn only_the_operator_consents_and_a_code_is_spent_by_its_first_use() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);
    let client = register_client(&server, "<script>\u{202e}");

    let challenge = pkce_challenge();
    let get_consent_page = |changes: &[(&str, &str)]| {
        let defaults = [
            ("client_id", client.as_str()),
            ("response_type", "code"),
            ("code_challenge_method", "S256"),
            ("code_challenge", &challenge),
            ("state", "\"><script>"),
        ];
        server.anonymous_request(&format!("GET /oauth/authorize?{}", url_encode(&[changes, &defaults].concat()))).send()
    };

    let page = get_consent_page(&[]);
    for shown in [&client, REDIRECT_URI, "&lt;script&gt;\\u202e", "operator_token"] {
        assert_contains(&page.body, shown);
    }
    assert!(!page.body.contains("<script") && !page.body.contains(&server.token));
    assert_contains(page.header("content-security-policy"), "frame-ancestors 'none'");
    for (change, code) in [
        (("client_id", "unknown"), "invalid_client"),
        (("response_type", "token"), "unsupported_response_type"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("code_challenge", &challenge[1..]), "invalid_request"),
        (("redirect_uri", "app://back/in"), "invalid_request"),
    ] {
        assert_eq!(get_consent_page(&[change]).status_and_error(), format!("400 {code}"));
    }

    for wrong in ["", "wrong"] {
        let again = submit_consent(&server, &client, &[("operator_token", wrong)]);
        assert_eq!((again.status, again.body.contains("operator_token")), (403, true));
    }
    assert_eq!(
        submit_consent(&server, &client, &[("redirect_uri", "app://other")]).status_and_error(),
        "400 invalid_request"
    );
    let denied = submit_consent(&server, &client, &[("decision", "deny")]);
    assert_eq!(denied.header("location"), format!("{REDIRECT_URI}&error=access_denied&state=a%26b"));
    assert_eq!(read_oauth_file(&fixture)["clients"][0].get("approvedAt"), None);

    for change in [("code_verifier", "other"), ("code_verifier", ""), ("client_id", "other"), ("redirect_uri", "app:/")]
    {
        let code = obtain_code(&server, &client);
        assert_eq!(redeem_code(&server, &client, &code, &[change]).status_and_error(), "400 invalid_grant");
        assert_eq!(redeem_code(&server, &client, &code, &[]).status_and_error(), "400 invalid_grant");
    }

    let code = obtain_code(&server, &client);
    assert_eq!(
        redeem_code(&server, &client, &code, &[("grant_type", "refresh_token")]).status_and_error(),
        "400 unsupported_grant_type"
    );
    let issued = redeem_code(&server, &client, &code, &[("redirect_uri", REDIRECT_URI)]).expect_json(200);
    assert_eq!(sorted_keys(&issued), "access_token scope token_type");
    assert_eq!(redeem_code(&server, &client, &code, &[]).status_and_error(), "400 invalid_grant");

    let tokens = read_oauth_file(&fixture)["tokens"].take();
    let hash = hex::encode(Sha256::digest(as_str(&issued["access_token"])));
    assert_eq!(tokens, json!([{"hash": hash, "clientId": client, "issuedAt": tokens[0]["issuedAt"]}]));
    assert_eq!(fixture.home.join("oauth.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_client_reaches_only_its_own_sessions_and_tasks_until_it_is_revoked() {
    let fixture = Fixture::new();
    assert_starts_with(&fixture.run_melra(&["clients"]).stdout, "No OAuth clients");
    assert_eq!(fixture.run_melra(&["clients", "--revoke", "all"]).stdout, "Revoked 0 tokens.\n");
    assert!(!fixture.home.exists());
    let server = TestServer::start(&fixture);
    let [first, second] = ["Édi/tor 2", "☃"].map(|name| register_client(&server, name));
    let [first_token, second_token] = [&first, &second].map(|client| obtain_token(&server, client));
    for line in ["GET /", "GET /api/tasks", "GET /nowhere"] {
        assert_eq!(
            server.anonymous_request(line).bearer(&first_token).send().status_and_error(),
            "403 operator_token_required"
        );
    }

    let session = server.initialize().bearer(&first_token).send().header("mcp-session-id").to_owned();
    let plan = server.session_call(&session, "melra_plan", file_write("note", "sent"));
    for other in [&second_token, &server.token] {
        for request in [plan.clone(), server.request("DELETE /mcp").header("mcp-session-id", &session)] {
            assert_eq!(request.bearer(other).send().status_and_error(), "403 mcp_session_belongs_to_another_client");
        }
    }
    let task = tool_result(&plan.clone().bearer(&first_token).send()).unwrap();
    let name = format!("ditor 2#{first:.8}");
    assert_eq!(task["contract"]["identity"]["principal"], json!({"kind": "harness", "id": name}));
    let stolen = server.stateless_call("melra_execute", execute_arguments(&task)).bearer(&second_token).send();
    assert_eq!((tool_result(&stolen), fixture.read_file("note")), (Err("task_belongs_to_another_client".into()), None));

    let unredeemed = obtain_code(&server, &first);
    assert_starts_with(
        fixture.run_melra(&["clients", "--revoke", "0123456789"]).expect_error(),
        "oauth_client_not_found",
    );
    assert_eq!(fixture.run_melra(&["clients", "--revoke", &first]).stdout, "Revoked 1 token.\n");
    assert_eq!(plan.bearer(&first_token).send().status_and_error(), "401 unauthorized");
    assert_eq!(redeem_code(&server, &first, &unredeemed, &[]).status_and_error(), "400 invalid_grant");
    assert_eq!(server.initialize().bearer(&second_token).send().status, 200);
    let listed = fixture.run_melra(&["clients"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(
        &listed,
        &format!("pending {first} harness:{name} Édi/tor 2 approved {second} harness:client#{second:.8} ☃"),
    );

    let saved = fs::read_to_string(fixture.home.join("oauth.json")).unwrap();
    for (content, status) in [(saved[1..].to_owned(), 401), (format!("\u{feff}{}", saved.replace('\n', "\r\n")), 200)] {
        fs::write(fixture.home.join("oauth.json"), content).unwrap();
        assert_eq!(server.initialize().bearer(&second_token).send().status, status);
    }
    assert_eq!(fixture.run_melra(&["clients", "--revoke", "all", "--json"]).expect_json(0), json!({"revoked": 1}));
    assert_eq!(server.initialize().bearer(&second_token).send().status, 401);
}

#[test]
fn the_registry_is_bounded() {
    let fixture = Fixture::new();
    let server = TestServer::start(&fixture);

    let time = "2026-01-01T00:00:00.000Z";
    let client = |n: u32| {
        let approved_at = if n == 40 || n == 60 { None } else { Some(time) };
        json!({
            "id": format!("{n:032x}"), "name": "old", "redirectUris": [REDIRECT_URI],
            "registeredAt": time, "approvedAt": approved_at,
        })
    };
    let issued = |n: u32| {
        let hash = hex::encode(Sha256::digest(format!("t{n}")));
        json!({"hash": hash, "clientId": client(0)["id"], "issuedAt": time})
    };
    let full =
        json!({"clients": Value::from_iter((0..100).map(client)), "tokens": Value::from_iter((0..200).map(issued))});
    fs::write(fixture.home.join("oauth.json"), full.to_string()).unwrap();

    let newcomer = register_client(&server, &"n".repeat(300));
    let clients = read_oauth_file(&fixture)["clients"].take();
    assert_eq!([&clients[40]["id"], &clients[59]["id"]], [&client(41)["id"], &client(60)["id"]]);
    assert_eq!(as_str(&clients[99]["name"]).len(), 200);
    let newest = obtain_token(&server, &newcomer);
    assert_eq!(["t0", "t1", &newest].map(|token| server.initialize().bearer(token).send().status), [401, 200, 200]);
    obtain_code(&server, id_of(&client(60)));
    assert_eq!(
        registration_request(&server, json!({"redirect_uris": [REDIRECT_URI]})).send().status_and_error(),
        "400 registration_full"
    );
}
