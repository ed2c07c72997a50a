//! Tests what redaction removes from a readable record, and what it must leave there.

use melra_core::{
    redact::{Redactor, SENSITIVE_FIELD as HIDDEN, find_markers, mask_known_formats, omission_marker, scrub},
    request::Request,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixture::file_request;

fn redact_json(value: Value) -> Value {
    (*Redactor::default().redact_document(&value)).clone()
}

#[test]
fn sensitive_keys_lose_their_values_in_any_case_and_at_any_depth() {
    let keys = "arg Authorization constraints content COOKIE env header headers input pass stdout stderr text value \
        values accessToken client_secret password dbPasswd passphrase apiKey x-api-key private_key";
    for key in keys.split_whitespace() {
        let expected = json!({"in": [{key: {"a": [HIDDEN, HIDDEN, true, null]}}]});
        assert_eq!(redact_json(json!({"in": [{key: {"a": ["s", 7, true, null]}}]})), expected);
    }
    let harmless = json!({"path": "a", "tokens": 3, "passed": "yes", "check": {"type": "exit_code", "value": 0}});
    assert_eq!(redact_json(harmless.clone()), harmless);
}

#[test]
fn secret_shapes_and_assignments_are_hidden_in_any_text() {
    // The tokens are built here, so that no scanner takes this file for a leak.
    let fake_token = |prefix: &str, length| format!("{prefix}{}", "A".repeat(length));
    let fence = |word| format!("-----{word} RSA PRIVATE KEY-----");
    let cases = [
        (format!("{}\nabc\n{}", fence("BEGIN"), fence("END")), "[REDACTED_PRIVATE_KEY]"),
        (fake_token("AKIA", 16), "[REDACTED_AWS_KEY_ID]"),
        (fake_token("eyJhbGciOi.eyJzdWIi.", 9), "[REDACTED_JWT]"),
        (fake_token("xoxb-", 12), "[REDACTED_SLACK_TOKEN]"),
        (fake_token("ghp_", 36), "[REDACTED_GITHUB_TOKEN]"),
        (fake_token("sk-", 24), "[REDACTED_API_KEY]"),
        (fake_token("Bearer ", 16), "Bearer [REDACTED_TOKEN]"),
        ("postgres://ana:p@ss@db.example/x".into(), "postgres://[REDACTED_URL_CREDENTIALS]@db.example/x"),
        ("DB_PASSWORD=hunter2".into(), "DB_PASSWORD=[REDACTED]"),
        (r#""token": "two words""#.into(), r#""token": [REDACTED]"#),
        (fake_token("token=ghp_", 36), "token=[REDACTED_GITHUB_TOKEN]"),
    ];
    for (secret, expected) in cases {
        let once = scrub(&format!("é {secret} é"));
        assert_eq!(once, format!("é {expected} é"));
        assert_eq!(scrub(&once), once);
    }
    assert_eq!(scrub(&format!("{}\ncut short", fence("BEGIN"))), "[REDACTED_PRIVATE_KEY]");
}

#[test]
fn ordinary_text_stays() {
    for text in [
        "rotate the password and the token",
        "task-management-dashboard-redesign",
        "the bearer of bad news",
        "https://a.example:8443/@ana and git@a.example:repo.git",
        "verification_token_unresolved:json.id",
        "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    ] {
        assert_eq!(scrub(text), text);
    }
}

#[test]
fn words_and_code_about_credentials_stay() {
    let lines = r#"
        uses Bearer authentication.
        Bearer authentication/authorization, bearer certificates, Bearer token-based
        Bearer YOUR_ACCESS_TOKEN, Bearer GITHUB_TOKEN, bearer token_from_header
        Bearer resource_metadata="/metadata"
        f"postgres://{user}:{password}@{host}/db"
        postgres://${USER}:${PASSWORD}@h mysql://%s:%s@%s redis://:$REDIS_PASSWORD@h amqp://<user>:<password>@h
        x://{}:{}@h x://#{user}:#{pass}@h x://%(user)s:%(password)s@h x://{{user}}:{{password}}@h x://u:****@h
        x://{quote(user)}:{quote_plus(password)}@h x://"+user+":"+password+"@h x://$(DB_USER):$(DB_PASSWORD)@h
        x://${user}:${encodeURIComponent(password)}@h f'x://{cfg["user"]}:{cfg["password"]}@h' x://$dbUser:$dbPassword@h
        x://{u}:{smtp_password}@h x://{u}:{S3_PASSWORD}@h x://{u}:{db_pswd}@h smtp://$SMTP_USER:$SMTP_PASSWORD@h
        x://${DB_USER:-postgres}:${DB_PASSWORD}@db x://${POSTGRES_USER}:${POSTGRES_PASSWORD:?required}@db
        postgresql://[user[:password]@][netloc] re.compile(r"://([^:]+):([^@]+)@")
        Bearer authenticators, Bearer AuthenticationHandler, the bearer relationship
        https://x-access-token:${GITHUB_TOKEN}@a.example
        http://localhost:3000?to=ana@a.example
        password=${PASSWORD} token=$TOKEN password=%s password: <password> f"token={token}"
        token: ${{ secrets.GITHUB_TOKEN }} password: "{{ vault_password }}" TOKEN=$(cat file)
        token = get_token()
        def f(password: str, token: Optional[str] = None):
        token = os.environ["TOKEN"] or token = response.json()["access_token"]
        password = input("Password: ")
        secret = secrets.token_hex(32)
        password = args.password; self.token = token; const token = await fetchToken();
        connect(user=user, password=password)
        if token == expected: password = None or password = ""
        Token::Comma
        sk-learn-something-long
        sk-ssh-ed25519-cert-v01@openssh.com sk-your-api-key-here xoxb-your-bot-token
        publicKeyJson.params.length"#;
    let sources = [
        "if line.startswith(\"-----BEGIN RSA PRIVATE KEY-----\"):\n    return parse(line)\n",
        "# It starts with -----BEGIN PRIVATE KEY-----\npass\nimport os\n",
        "head = '-----BEGIN PRIVATE KEY-----'\nfoot = '-----END PRIVATE KEY-----'\n",
        r#"pem = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----""#,
    ];
    for text in lines.lines().chain(sources) {
        assert_eq!(scrub(text), text);
    }
    let args =
        json!({"args": ["--token", "${TOKEN}", "-H", "Authorization: Bearer $TOKEN", "-u", "ana:%s", "password: str"]});
    assert_eq!(redact_json(args.clone()), args);
}

/// Texts that hold a credential, in which `~` stands for the secret.
const SECRET_TEMPLATES: &[&str] = &[
    "password=~",
    "password: ~",
    "password = ~",
    "self.password = \"~\"",
    "Server=a;Password=~;",
    "password = decrypt(\"~\")",
    "token = os.getenv(\"TOKEN\",\"~\")",
    "token = fetch(password=~)",
    "PASSWORD=${FROM_CI:-~}",
    "postgres://ana:~@db.example",
    "postgres://{user}:~@db.example",
    "postgres://ana:${FROM_CI:-~}@db.example",
];

#[test]
fn a_weak_password_is_still_a_password() {
    let weak = "password secret postgres changeme dragon $ecret $uperSecret1 {hunter2} Summer(2024) my_secret_password \
        my.password correct.horse.battery correct-horse-battery-staple";
    for password in weak.split_whitespace() {
        for template in SECRET_TEMPLATES {
            let redacted = scrub(&template.replace('~', password));
            assert!(redacted.matches(password).count() <= template.matches(password).count(), "{redacted}");
            assert!(redacted.contains("[REDACTED"), "{redacted}");
        }
    }
    for text in [
        "Bearer supersecrettoken",
        "Bearer my-secret-token",
        "Bearer scope=Zx9fK2mQ81LpWv7",
        "KEY=sk-correct-horse-battery",
        "OPENAI=sk-local-master-admin",
        "sk-my-own-master-key",
        "postgres://app:$uperSecret@db",
        "mysql://root:YourStrongPassword@db",
    ] {
        assert!(mask_known_formats(text).contains("[REDACTED"), "{text}");
    }
    for password in ["$uperSecret", "$uper_man", "{hunter}", "your-secret-token", "self.destruct", "Blue_sky(rain)"] {
        let args = json!({"args": ["--password", password, format!("PASSWORD={password}")]});
        assert!(!redact_json(args).to_string().contains(password), "{password}");
    }
}

#[test]
fn a_secret_beside_or_inside_harmless_text_is_hidden() {
    let token = format!("ghp_{}", "Zq7x".repeat(9));
    let header = format!("-----{} PRIVATE KEY-----", "BEGIN");
    for text in [format!("https://{token}:${{EMPTY}}@a.example"), format!("if '{header}' in x: use('{token}')")] {
        assert!(!mask_known_formats(&text).contains("Zq7x"), "{text}");
    }
    let line = format!("MIIE{}", "vgZq7x+/".repeat(8));
    for joint in ["\n", "\r\n", "\\n", " ", "\nkey.pem:2:", "\n+", "\\n\" +\n  \"", "\", \"", "\n// ", "<br>"] {
        for length in [12, line.len()] {
            let text = format!("'{header}' starts {header}{joint}{}", &line[..length]);
            assert_eq!(mask_known_formats(&text), format!("'{header}' starts [REDACTED_PRIVATE_KEY]"), "{joint}");
        }
    }
}

proptest! {
    #[test]
    fn a_random_secret_is_hidden_whatever_its_alphabet(
        secret in "[a-z]{20,40}|[A-Z]{20,40}|[A-Za-z]{20,40}|[0-9a-f]{20,40}|[A-Za-z0-9]{20,40}",
    ) {
        for template in SECRET_TEMPLATES.iter().chain(&["Bearer ~", "sk-~", "ghp_~", "xoxb-~", "https://~:${EMPTY}@a.example"]) {
            let redacted = scrub(&template.replace('~', &secret));
            prop_assert!(!redacted.contains(&secret), "{redacted}");
        }
    }
}

#[test]
fn every_marker_is_found_and_nothing_else() {
    let omitted = omission_marker(1234);
    let markers = ["[REDACTED]", "[REDACTED_CREDENTIAL]", HIDDEN, &omitted];
    let text =
        [b"\xff[[REDACTED [REDACTEDX] [...] ", markers.join("").as_bytes(), b" [... many characters omitted ...]"]
            .concat();
    assert_eq!(find_markers(&text).collect::<Vec<_>>(), markers.map(str::as_bytes));
}

#[test]
fn a_url_loses_its_query_fragment_and_user() {
    let mut redactor = Redactor::default();
    let redacted = redactor.redact_document(&json!({"url": "https://ana:pw@a.example/x?k=1#f"}));
    assert_eq!(redacted["url"], "https://a.example/x");
    assert_eq!(redactor.into_used_markers(), ["[REDACTED_URL_CREDENTIALS]", "[REDACTED_URL_QUERY]"]);
}

#[test]
fn credentials_in_arguments_are_hidden() {
    let cases = [
        ("--password|pw|next", "--password|#|next"),
        ("--api-key=pw|NPM_TOKEN=pw", "--api-key=#|NPM_TOKEN=#"),
        ("-H|Authorization: Basic cHc=|--header=Cookie: a=b", "-H|Authorization: #|--header=Cookie: #"),
        ("-u|ana:pw|--user=ana:pw|-uana:pw", "-u|ana:#|--user=ana:#|-uana:#"),
        ("https://a.example/x?sig=pw", "https://a.example/x"),
        (
            "log|--author=ana|HEAD:src/é.rs|-u|origin|-H|Accept: a",
            "log|--author=ana|HEAD:src/é.rs|-u|origin|-H|Accept: a",
        ),
    ];
    let args = |line: &str| json!({"args": line.split('|').collect::<Vec<_>>()});
    for (given, expected) in cases {
        assert_eq!(redact_json(args(given)), args(&expected.replace('#', "[REDACTED_SENSITIVE_ARG]")));
    }
}

#[test]
fn a_files_hash_is_kept_only_where_it_was_the_point() {
    for (action, expected) in [("read", HIDDEN), ("write", HIDDEN), ("hash", "abc")] {
        let operation = Request::read(file_request(action, "a")).unwrap().operation;
        assert_eq!(Redactor::default().redact_result(&operation, &json!({"sha256": "abc"}))["sha256"], expected);
    }
}

#[test]
fn long_text_that_almost_matches_is_left_as_it_is() {
    for piece in [
        "eyJ",
        "://a:",
        "-----BEGIN ",
        "token ",
        "bearer ",
        "token = f() ",
        "x://%s:%s@ ",
        "'-----BEGIN PRIVATE KEY-----'; ",
    ] {
        let text = piece.repeat(20_000);
        assert!(scrub(&text) == text, "{piece}");
    }
}

/// Each `eyJ` could start a token that runs to the end. Reading that far for every key would take many minutes.
#[test]
fn many_secrets_in_one_long_word_are_masked_without_rereading_it() {
    let text = format!("eyJ{}-AKIA{}-", "a".repeat(100), "A".repeat(16)).repeat(8000);
    assert_eq!(mask_known_formats(&text).matches("[REDACTED_AWS_KEY_ID]").count(), 8000);
}
