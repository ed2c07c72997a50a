//! OAuth, and `melra clients`.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use super::{wire::encoded, *};

const CALLBACK: &str = "app://back/in?kept=1";
const VERIFIER: &str = "a-verifier-that-is-at-least-forty-three-characters-long";

fn challenge() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(VERIFIER))
}

fn registration(server: &Server, metadata: Value) -> Ask {
    server.bare("POST /oauth/register").json(&metadata)
}

fn register(server: &Server, name: &str) -> String {
    let client = registration(server, json!({"client_name": name, "redirect_uris": [CALLBACK]})).send().json(201);
    text(&client["client_id"]).into()
}

/// The first field of a name counts, so `changes` override the rest.
fn consent(server: &Server, client: &str, changes: &[(&str, &str)]) -> Reply {
    let usual = [
        ("client_id", client),
        ("redirect_uri", CALLBACK),
        ("code_challenge", &challenge()),
        ("state", "a&b"),
        ("decision", "approve"),
        ("operator_token", &server.token),
    ];
    server.bare("POST /oauth/authorize").header("origin", &server.origin).form(&[changes, &usual].concat()).send()
}

fn code(server: &Server, client: &str) -> String {
    let reply = consent(server, client, &[]);
    assert_eq!(reply.status, 302);
    let rest = reply.header("location").strip_prefix(&format!("{CALLBACK}&code=")).unwrap();
    rest.strip_suffix("&state=a%26b").unwrap().into()
}

fn redeem(server: &Server, client: &str, code: &str, changes: &[(&str, &str)]) -> Reply {
    let usual =
        [("grant_type", "authorization_code"), ("code", code), ("client_id", client), ("code_verifier", VERIFIER)];
    server.bare("POST /oauth/token").form(&[changes, &usual].concat()).send()
}

fn token(server: &Server, client: &str) -> String {
    text(&redeem(server, client, &code(server, client), &[]).json(200)["access_token"]).into()
}

fn stored(site: &Site) -> Value {
    serde_json::from_slice(&fs::read(site.home.join("oauth.json")).unwrap()).unwrap()
}

#[test]
fn a_refusal_leads_to_the_metadata_only_where_oauth_is_offered() {
    let mut site = Site::new();
    let server = Server::start(&site);
    let origin = &server.origin;
    let refused = server.bare("POST /mcp").send();
    let url = format!("{origin}/.well-known/oauth-protected-resource");
    assert_eq!(refused.json(401), json!({"error": "unauthorized", "oauth": url}));
    assert_eq!(refused.header("www-authenticate"), format!("Bearer resource_metadata=\"{url}\""));
    for suffix in ["", "/mcp"] {
        let document = |name| server.bare(&format!("GET /.well-known/{name}{suffix}")).send().json(200);
        assert_eq!(document("oauth-protected-resource")["resource"], format!("{origin}/mcp"));
        assert_eq!(document("oauth-authorization-server")["token_endpoint"], format!("{origin}/oauth/token"));
        assert_eq!(document("openid-configuration"), document("oauth-authorization-server"));
    }

    let token = token(&server, &register(&server, "app"));
    let enforced = Server::with(&site, &["serve", "--http", "--mode", "enforced"]);
    site.set("MELRA_HTTP_OAUTH", "0");
    for closed in [enforced, Server::start(&site)] {
        for ask in [closed.initialize().bearer(&token), registration(&closed, json!({"redirect_uris": [CALLBACK]}))] {
            assert_eq!(ask.send().json(401), json!({"error": "unauthorized"}));
        }
    }
}

#[test]
fn only_an_app_that_returns_to_this_machine_may_register() {
    let site = Site::new();
    let server = Server::start(&site);
    let to = |uris: Value| registration(&server, json!({"redirect_uris": uris}));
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
        assert_eq!(to(uris.clone()).send().refusal(), "400 invalid_redirect_uri", "{uris}");
    }
    let sound = || to(json!([CALLBACK]));
    assert_eq!(sound().header("content-type", "text/plain").send().refusal(), "415 json_required");
    assert_eq!(sound().header("origin", &server.origin).send().refusal(), "403 origin_not_allowed");
    assert_eq!(sound().body("{").send().refusal(), "400 invalid_client_metadata");
    assert!(!site.home.join("oauth.json").exists());

    let among_others = [&barred[..], &[CALLBACK]].concat();
    assert_eq!(to(json!(among_others)).send().json(201)["redirect_uris"], json!([CALLBACK]));
    let uris = ["http://127.0.0.1:9/cb", "https://localhost/cb", "http://[::1]:9", "com.example.app:/cb"].repeat(3);
    let client = to(json!(uris)).send().json(201);
    assert_eq!((&client["redirect_uris"], text(&client["client_name"])), (&json!(uris[..10]), "unnamed client"));
    let expected =
        "client_id client_id_issued_at client_name grant_types redirect_uris response_types token_endpoint_auth_method";
    assert_eq!((keys(&client).as_str(), text(&client["client_id"]).len()), (expected, 32));
    assert_eq!(server.initialize().bearer(text(&client["client_id"])).send().status, 401);
}

/// The bodies follow `fetchDynamicRegistration` in VS Code, and the client metadata in `@cursor/sdk` 1.0.18.
#[test]
fn vs_code_and_cursor_register_and_return_to_any_loopback_port() {
    let site = Site::new();
    let server = Server::start(&site);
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
        let registered = registration(&server, metadata).send().json(201);
        assert_eq!(registered["redirect_uris"], json!(kept));
        let client = text(&registered["client_id"]);
        for uri in refused {
            assert_eq!(consent(&server, client, &[("redirect_uri", uri)]).refusal(), "400 invalid_request", "{uri}");
        }
        // A code is redeemed only with the address that it was sent to.
        for (at_exchange, status) in [(moved, 200), (kept[1], 400)] {
            let approved = consent(&server, client, &[("redirect_uri", moved)]);
            let query = approved.header("location").strip_prefix(&format!("{moved}?code=")).unwrap();
            let code = query.split('&').next().unwrap();
            assert_eq!(redeem(&server, client, code, &[("redirect_uri", at_exchange)]).status, status);
        }
    }
}

#[test]
fn only_the_operator_consents_and_a_code_is_spent_by_its_first_use() {
    let site = Site::new();
    let server = Server::start(&site);
    let client = register(&server, "<script>\u{202e}");
    let challenge = challenge();
    let ask = |changes: &[(&str, &str)]| {
        let usual = [
            ("client_id", client.as_str()),
            ("response_type", "code"),
            ("code_challenge_method", "S256"),
            ("code_challenge", &challenge),
            ("state", "\"><script>"),
        ];
        server.bare(&format!("GET /oauth/authorize?{}", encoded(&[changes, &usual].concat()))).send()
    };
    let page = ask(&[]);
    for shown in [&client, CALLBACK, "&lt;script&gt;\\u202e", "operator_token"] {
        assert_has(&page.body, shown);
    }
    assert!(!page.body.contains("<script") && !page.body.contains(&server.token));
    assert_has(page.header("content-security-policy"), "frame-ancestors 'none'");
    for (change, code) in [
        (("client_id", "unknown"), "invalid_client"),
        (("response_type", "token"), "unsupported_response_type"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("code_challenge", &challenge[1..]), "invalid_request"),
        (("redirect_uri", "app://back/in"), "invalid_request"),
    ] {
        assert_eq!(ask(&[change]).refusal(), format!("400 {code}"));
    }

    for wrong in ["", "wrong"] {
        let again = consent(&server, &client, &[("operator_token", wrong)]);
        assert_eq!((again.status, again.body.contains("operator_token")), (403, true));
    }
    assert_eq!(consent(&server, &client, &[("redirect_uri", "app://other")]).refusal(), "400 invalid_request");
    let denied = consent(&server, &client, &[("decision", "deny")]);
    assert_eq!(denied.header("location"), format!("{CALLBACK}&error=access_denied&state=a%26b"));
    assert_eq!(stored(&site)["clients"][0].get("approvedAt"), None);

    for change in [("code_verifier", "other"), ("code_verifier", ""), ("client_id", "other"), ("redirect_uri", "app:/")]
    {
        let code = code(&server, &client);
        assert_eq!(redeem(&server, &client, &code, &[change]).refusal(), "400 invalid_grant");
        assert_eq!(redeem(&server, &client, &code, &[]).refusal(), "400 invalid_grant");
    }
    let code = code(&server, &client);
    assert_eq!(
        redeem(&server, &client, &code, &[("grant_type", "refresh_token")]).refusal(),
        "400 unsupported_grant_type"
    );
    let issued = redeem(&server, &client, &code, &[("redirect_uri", CALLBACK)]).json(200);
    assert_eq!(keys(&issued), "access_token scope token_type");
    assert_eq!(redeem(&server, &client, &code, &[]).refusal(), "400 invalid_grant");

    let tokens = stored(&site)["tokens"].take();
    let hash = hex::encode(Sha256::digest(text(&issued["access_token"])));
    assert_eq!(tokens, json!([{"hash": hash, "clientId": client, "issuedAt": tokens[0]["issuedAt"]}]));
    assert_eq!(site.home.join("oauth.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_client_reaches_only_its_own_sessions_and_tasks_until_it_is_revoked() {
    let site = Site::new();
    assert_starts(&site.melra(&["clients"]).stdout, "No OAuth clients");
    assert_eq!(site.melra(&["clients", "--revoke", "all"]).stdout, "Revoked 0 tokens.\n");
    assert!(!site.home.exists());
    let server = Server::start(&site);
    let [first, second] = ["Édi/tor 2", "☃"].map(|name| register(&server, name));
    let [mine, theirs] = [&first, &second].map(|client| token(&server, client));
    for line in ["GET /", "GET /api/tasks", "GET /nowhere"] {
        assert_eq!(server.bare(line).bearer(&mine).send().refusal(), "403 operator_token_required");
    }

    let session = server.initialize().bearer(&mine).send().header("mcp-session-id").to_owned();
    let plan = server.on(&session, "melra_plan", write("note", "sent"));
    for other in [&theirs, &server.token] {
        for ask in [plan.clone(), server.ask("DELETE /mcp").header("mcp-session-id", &session)] {
            assert_eq!(ask.bearer(other).send().refusal(), "403 mcp_session_belongs_to_another_client");
        }
    }
    let task = result(&plan.clone().bearer(&mine).send()).unwrap();
    let name = format!("ditor 2#{first:.8}");
    assert_eq!(task["contract"]["identity"]["principal"], json!({"kind": "harness", "id": name}));
    let stolen = server.tool("melra_execute", approved(&task)).bearer(&theirs).send();
    assert_eq!((result(&stolen), site.read("note")), (Err("task_belongs_to_another_client".into()), None));

    let unredeemed = code(&server, &first);
    assert_starts(site.melra(&["clients", "--revoke", "0123456789"]).error(), "oauth_client_not_found");
    assert_eq!(site.melra(&["clients", "--revoke", &first]).stdout, "Revoked 1 token.\n");
    assert_eq!(plan.bearer(&mine).send().refusal(), "401 unauthorized");
    assert_eq!(redeem(&server, &first, &unredeemed, &[]).refusal(), "400 invalid_grant");
    assert_eq!(server.initialize().bearer(&theirs).send().status, 200);
    let listed = site.melra(&["clients"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(
        &listed,
        &format!("pending {first} harness:{name} Édi/tor 2 approved {second} harness:client#{second:.8} ☃"),
    );

    let saved = fs::read_to_string(site.home.join("oauth.json")).unwrap();
    for (content, status) in [(saved[1..].to_owned(), 401), (format!("\u{feff}{}", saved.replace('\n', "\r\n")), 200)] {
        fs::write(site.home.join("oauth.json"), content).unwrap();
        assert_eq!(server.initialize().bearer(&theirs).send().status, status);
    }
    assert_eq!(site.melra(&["clients", "--revoke", "all", "--json"]).json(0), json!({"revoked": 1}));
    assert_eq!(server.initialize().bearer(&theirs).send().status, 401);
}

#[test]
fn the_registry_is_bounded() {
    let site = Site::new();
    let server = Server::start(&site);
    let time = "2026-01-01T00:00:00.000Z";
    let client = |n: u32| {
        let approved_at = (n != 40 && n != 60).then_some(time);
        json!({"id": format!("{n:032x}"), "name": "old", "redirectUris": [CALLBACK], "registeredAt": time, "approvedAt": approved_at})
    };
    let issued = |n: u32| json!({"hash": hex::encode(Sha256::digest(format!("t{n}"))), "clientId": client(0)["id"], "issuedAt": time});
    let full =
        json!({"clients": Value::from_iter((0..100).map(client)), "tokens": Value::from_iter((0..200).map(issued))});
    fs::write(site.home.join("oauth.json"), full.to_string()).unwrap();

    let newcomer = register(&server, &"n".repeat(300));
    let clients = stored(&site)["clients"].take();
    assert_eq!([&clients[40]["id"], &clients[59]["id"]], [&client(41)["id"], &client(60)["id"]]);
    assert_eq!(text(&clients[99]["name"]).len(), 200);
    let newest = token(&server, &newcomer);
    assert_eq!(["t0", "t1", &newest].map(|token| server.initialize().bearer(token).send().status), [401, 200, 200]);
    code(&server, id(&client(60)));
    assert_eq!(registration(&server, json!({"redirect_uris": [CALLBACK]})).send().refusal(), "400 registration_full");
}
