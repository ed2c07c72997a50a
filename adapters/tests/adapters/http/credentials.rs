//! Where credentials are read from and sent to, and how their echoes are masked.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use melra_adapters::HttpAdapter;
use melra_core::adapter::Observation;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    fixture::{adapter_with_policy, gzip, observe, send_with, utf16},
    server::{AfterReply, TestServer, format_reply},
};
use crate::support::{is_rerun, refusal, rerun_with};

const SECRET: &str = "Zq7/w+K9 ~~~???\"x=";
const MASK: &str = "[REDACTED_CREDENTIAL]";

/// An adapter whose credential `pay`, read from `source`, covers GET requests below `/v1/` on 127.0.0.1.
fn adapter_with_credential(source: Value) -> HttpAdapter {
    let inject = json!({"header": "Authorization", "scheme": "Bearer"});
    let pay = json!({"source": source, "inject": inject, "hosts": ["127.0.0.1"], "capability": "http.get:*/v1/*"});
    adapter_with_policy(json!({"credentials": {"pay": pay}}))
}

/// A credential in a temporary file, and an adapter that uses it.
struct FileCredential {
    file: PathBuf,
    adapter: HttpAdapter,
    _folder: TempDir,
}

impl FileCredential {
    fn new(secret: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("token");
        let credential = Self { adapter: adapter_with_credential(json!({"file": file})), file, _folder: folder };
        credential.write_secret(secret, 0o600);
        credential
    }

    fn write_secret(&self, secret: &str, mode: u32) {
        fs::write(&self.file, secret).unwrap();
        fs::set_permissions(&self.file, Permissions::from_mode(mode)).unwrap();
    }

    /// Fetches a URL that the credential covers, and returns the result.
    async fn get(&self, server: &TestServer) -> Value {
        send_with(&self.adapter, json!({"url": server.url("/v1/a")})).await.unwrap().result
    }
}

#[tokio::test]
async fn a_secret_is_read_for_each_request_and_replaces_the_callers_header() {
    let server = TestServer::with_status("200 OK", "");
    let credential = FileCredential::new("");
    for secret in ["first-secret", "second-secret"] {
        credential.write_secret(&format!("{secret}\n"), 0o600);
        let fields = json!({"url": server.url("/v1/a"), "headers": {"authorization": "theirs"}});
        let result = send_with(&credential.adapter, fields).await.unwrap().result;
        assert_eq!((&result["credentials"], result.get("redactions")), (&json!(["pay"]), None));
        let request = server.requests().pop().unwrap();
        assert!(request.contains(&format!("authorization: Bearer {secret}\r\n")) && !request.contains("theirs"));
    }
}

#[tokio::test]
async fn a_secret_goes_only_where_it_is_scoped() {
    let server = TestServer::with_status("200 OK", "");
    let credential = FileCredential::new(SECRET);
    // A miss is refused before the source is looked at.
    fs::remove_file(&credential.file).unwrap();
    let code = "credential_capability_not_covered:pay";
    for fields in [json!({"url": server.url("/v1/../admin")}), json!({"method": "POST", "url": server.url("/v1/a")})] {
        assert_eq!(refusal(send_with(&credential.adapter, fields).await), code);
    }
    assert_eq!(observe(&credential.adapter, server.url("/admin")).await, Observation::Unanswerable(code.into()));
    assert!(server.requests().is_empty());

    let unlisted = json!({"url": format!("http://localhost:{}/v1/a", server.address.port())});
    assert_eq!(send_with(&credential.adapter, unlisted).await.unwrap().result["credentials"], json!([]));
    assert!(!server.requests()[0].contains("authorization"));
}

#[tokio::test]
async fn an_unfit_file_stops_the_request() {
    let server = TestServer::with_status("200 OK", "");
    let credential = FileCredential::new("");
    let error = async || refusal(send_with(&credential.adapter, json!({"url": server.url("/v1/a")})).await);
    let cases = [
        (" \n", 0o600, "credential_file_empty"),
        (SECRET, 0o640, "credential_file_permissions_too_open"),
        ("two\nlines", 0o600, "credential_source_invalid:pay"),
        ("café", 0o600, "credential_source_invalid:pay"),
        (&"x".repeat(8193), 0o600, "credential_source_invalid:pay"),
    ];
    for (secret, mode, code) in cases {
        credential.write_secret(secret, mode);
        assert_eq!(error().await, code);
    }
    fs::rename(&credential.file, credential.file.with_extension("real")).unwrap();
    assert_eq!(error().await, "credential_source_missing:pay");
    symlink("token.real", &credential.file).unwrap();
    assert_eq!(error().await, "credential_file_must_not_be_symlink");
    fs::remove_file(&credential.file).unwrap();
    fs::create_dir(&credential.file).unwrap();
    assert_eq!(error().await, "credential_file_not_regular_file");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_secret_may_come_from_the_environment() {
    if !is_rerun() {
        return rerun_with(&[("GOOD", SECRET.as_ref()), ("EMPTY", "".as_ref()), ("BROKEN", "a\r\nb".as_ref())]);
    }
    let server = TestServer::with_status("200 OK", "");
    let get = async |variable| {
        send_with(&adapter_with_credential(json!({"env": variable})), json!({"url": server.url("/v1/a")})).await
    };
    assert_eq!(refusal(get("MELRA_TEST_UNSET").await), "credential_source_missing:pay");
    assert_eq!(refusal(get("EMPTY").await), "credential_source_missing:pay");
    assert_eq!(refusal(get("BROKEN").await), "credential_source_invalid:pay");
    get("GOOD").await.unwrap();
    assert!(matches!(&server.requests()[..], [request] if request.contains(SECRET)));
}

#[tokio::test]
async fn an_echo_is_masked_in_every_part_of_the_response() {
    let secret = "Sesame-0pen";
    let raw_reply = format_reply(&format!("401 Not {secret}"), &format!("X-Got: {secret}\r\n{secret}: 1\r\n"), secret);
    let server = TestServer::with_raw_reply(raw_reply, AfterReply::KeepOpen);
    let credential = FileCredential::new(secret);
    let result = credential.get(&server).await;
    assert_eq!(result["statusText"], format!("Not {MASK}"));
    assert_eq!(result["headers"], json!({"x-got": MASK, MASK: "1", "content-length": "11"}));
    assert_eq!((&result["content"], &result["redactions"]), (&json!(MASK), &json!([MASK])));
    assert_eq!(observe(&credential.adapter, server.url("/v1/a")).await, Observation::Response(result));
}

#[tokio::test]
async fn an_encoded_echo_is_masked() {
    for secret in [SECRET, &SECRET[1..], &SECRET[2..]] {
        let percent = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let echoes = [
            STANDARD.encode(secret),
            URL_SAFE_NO_PAD.encode(secret),
            hex::encode(secret),
            hex::encode_upper(secret),
            percent(secret),
            url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
            secret.replace('"', "\\\"").replace('/', "\\/").replace('=', "\\u003d"),
        ];
        let server = TestServer::with_status("200 OK", &echoes.join(" | "));
        assert_eq!(FileCredential::new(secret).get(&server).await["content"], [MASK; 7].join(" | "));
    }
}

#[tokio::test]
async fn an_echo_inside_longer_base64_leaves_no_bit_of_the_secret() {
    for prefix in ["", "a", "me:", "user:", "Bearer "] {
        // These differ in their first and last bits, and must look the same once masked.
        let seen = async |secret: &str| {
            let server = TestServer::with_status("200 OK", &STANDARD.encode(format!("{prefix}{secret} and more")));
            FileCredential::new(secret).get(&server).await["content"].as_str().unwrap().to_owned()
        };
        let masked = seen("0-the-secret-0").await;
        assert!(masked.contains(MASK) && masked.len() > MASK.len(), "{masked}");
        assert_eq!(masked, seen("z-the-secret-z").await);
    }
}

#[tokio::test]
async fn a_short_secret_is_masked_only_as_it_is_and_the_longest_in_every_form() {
    let server = TestServer::with_status("200 OK", "k3y 6b3379");
    assert_eq!(FileCredential::new("k3y").get(&server).await["content"], format!("{MASK} 6b3379"));

    let longest: String = (0..2048).map(|number| format!("{number:03x}.")).collect();
    let server = TestServer::with_status("200 OK", &STANDARD.encode(&longest));
    assert_eq!(FileCredential::new(&longest).get(&server).await["content"], MASK);
}

#[tokio::test]
async fn the_tail_of_a_truncated_body_is_masked_wherever_the_cut_falls() {
    let credential = FileCredential::new(SECRET);
    for padding in [880, 960, 995, 1000] {
        let body = format!("{}{}{}", ".".repeat(padding), hex::encode(SECRET), ".".repeat(200));
        let fields = json!({"url": TestServer::with_status("200 OK", &body).url("/v1/a"), "maxResponseBytes": 1000});
        let result = send_with(&credential.adapter, fields).await.unwrap().result;
        let content = result["content"].as_str().unwrap();
        assert!(content.starts_with("...") && content.trim_start_matches('.') == MASK, "{content}");
    }
}

#[tokio::test]
async fn an_echo_is_masked_whatever_the_coding_charset_or_type_of_the_body() {
    let credential = FileCredential::new(SECRET);
    let echo = format!("<{SECRET}>");
    let masked = format!("<{MASK}>");
    let binary = |text: &str| [b"\x89", text.as_bytes()].concat();
    for (header, body, content) in [
        ("Content-Encoding: gzip", gzip(echo.as_bytes()), masked.clone()),
        ("Content-Type: text/plain; charset=utf-16le", utf16(&echo), masked.clone()),
        ("Content-Type: text/plain; charset=utf-16le", echo.clone().into(), masked.clone()),
        ("Content-Type: image/png", binary(&echo), STANDARD.encode(binary(&masked))),
    ] {
        let result = credential.get(&TestServer::with_body(header, &body)).await;
        assert_eq!((&result["content"], &result["redactions"]), (&json!(content), &json!([MASK])), "{header}");
    }
}
