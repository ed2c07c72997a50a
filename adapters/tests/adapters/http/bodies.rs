//! Responses with compressed bodies, with other charsets, and with bodies that are not text.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::ZlibEncoder};
use melra_core::adapter::{Fault, Observation, Verdict};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};

use super::{
    fixture::{adapter_with_policy, gzip, observe, send, utf16},
    server::{AfterReply, TestServer},
};

const TEXT: &[u8] = br#"{"state":"done"}"#;
/// `TEXT` compressed, in hex, by Node's `brotliCompressSync`.
const BROTLI_TEXT: &str = "1b0f00f8a54574f6faa6249368522a7cd258ca01";
/// 256 MiB of `x` compressed, in base64, by Node's `brotliCompressSync`.
const BROTLI_BOMB: &str = "z///fwAk8OKxQHLv//n//w+ABEAcFoDu/T////8BkACIwwLQvf/n//8/ABIAcVgAuvf//P//B0ACIA4LQPf+n////wBIAMRhAeje//P//x8ACYA4LADd+3/+//8DIAEQhwWge//P//9/ACQA4rAAdO//+f//D4AEQBwWgO79P////wGQAIjDAtC9/+f//z8AEgBxWAC69//8//8HQAIgDgtA9/6f////AEgAxGEB6N7/8///HwAJgDgsAN37//z//wcgARCHBaB7/w8=";

fn deflate(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn without_zlib_wrapper(bytes: &[u8]) -> Vec<u8> {
    bytes[2..bytes.len() - 4].into()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}

/// Fetches from `server` with a limit of 1000 bytes, and returns the result.
async fn get(server: &TestServer) -> Value {
    send(json!({"url": server.url("/"), "maxResponseBytes": 1000})).await.unwrap().result
}

/// The code of a result's warning, or an empty string if it has none.
fn warning_code(result: &Value) -> &str {
    result["warning"].as_str().unwrap_or_default().split(':').next().unwrap()
}

#[tokio::test]
async fn each_coding_is_undone_for_a_request_and_for_evidence() {
    let (start, end) = TEXT.split_at(5);
    let skippable_frame = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7];
    for (coding, body) in [
        ("gzip", gzip(TEXT)),
        ("X-Gzip", [gzip(start), gzip(end)].concat()),
        ("gzip", [gzip(TEXT), b"\n".into()].concat()),
        ("deflate", deflate(TEXT)),
        ("deflate", without_zlib_wrapper(&deflate(TEXT))),
        ("br", hex::decode(BROTLI_TEXT).unwrap()),
        ("zstd", [zstd(start), skippable_frame, zstd(end)].concat()),
        ("zstd, identity, gzip", gzip(&zstd(TEXT))),
    ] {
        let server = TestServer::with_body(&format!("Content-Encoding: {coding}"), &body);
        let result = get(&server).await;
        assert_eq!(result["content"].as_str().unwrap().as_bytes(), TEXT, "{coding}: {result}");
        assert_eq!((&result["bytes"], &result["truncated"], warning_code(&result)), (&json!(16), &json!(false), ""));
        assert_eq!(observe(&adapter_with_policy(json!({})), server.url("/")).await, Observation::Response(result));
        let head = send(json!({"method": "HEAD", "url": server.url("/")})).await.unwrap();
        assert_eq!((head.verdict, warning_code(&head.result)), (Verdict::Succeeded, ""));
    }
}

#[tokio::test]
async fn the_limit_is_on_the_decoded_size_and_the_rest_is_not_waited_for() {
    let long = vec![b'x'; 1 << 20];
    let bomb = BASE64_STANDARD.decode(BROTLI_BOMB).unwrap();
    for (coding, body) in [("gzip", gzip(&long)), ("deflate", deflate(&long)), ("zstd", zstd(&long)), ("br", bomb)] {
        let head = format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\n\r\n");
        let result =
            get(&TestServer::with_raw_reply([head.as_bytes(), &body[..body.len() - 1]].concat(), AfterReply::KeepOpen))
                .await;
        assert_eq!((&result["content"], &result["truncated"]), (&json!("x".repeat(1000)), &json!(true)), "{coding}");
    }
    let exact = get(&TestServer::with_body("Content-Encoding: gzip", &gzip(&long[..1000]))).await;
    assert_eq!((&exact["bytes"], &exact["truncated"]), (&json!(1000), &json!(false)));
}

#[tokio::test]
async fn an_undecodable_body_fails_a_read_and_not_a_change() {
    let cut = |body: Vec<u8>| body[..body.len() - 6].to_vec();
    let mut wrong_checksum = zstd(TEXT);
    *wrong_checksum.last_mut().unwrap() ^= 1;
    for (coding, body) in [
        ("gzip", TEXT.to_vec()),
        ("gzip", cut(gzip(TEXT))),
        ("deflate", cut(deflate(TEXT))),
        ("br", cut(hex::decode(BROTLI_TEXT).unwrap())),
        ("zstd", cut(zstd(TEXT))),
        ("zstd", wrong_checksum),
        ("compress", vec![0x1f, 0x9d, 0x90]),
    ] {
        let server = TestServer::with_body(&format!("Content-Encoding: {coding}"), &body);
        let read = send(json!({"url": server.url("/")})).await.unwrap();
        assert!(
            matches!(&read.verdict, Verdict::Declined(reason) if reason.starts_with("http_body_undecodable")),
            "{coding}"
        );
        let change = send(json!({"method": "POST", "url": server.url("/")})).await.unwrap();
        assert_eq!((change.verdict, warning_code(&change.result)), (Verdict::Succeeded, "http_body_undecodable"));
        assert_eq!((&change.result["content"], &change.result["truncated"]), (&json!(""), &json!(true)));
    }
    let head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 999\r\n\r\n";
    let broken_off = TestServer::with_raw_reply([head, &cut(gzip(TEXT))[..]].concat(), AfterReply::Close);
    assert_eq!(send(json!({"url": broken_off.url("/")})).await, Err(Fault::Unknown("http_response_incomplete".into())));
}

#[tokio::test]
async fn text_is_decoded_as_declared_and_any_loss_is_named() {
    let cut_in_a_character = format!("a{}", "é".repeat(500));
    for (header, body, content, code) in [
        ("Content-Type: text/html; Charset=\"ISO-8859-1\"", b"caf\xe9".to_vec(), "café", ""),
        ("Content-Type: text/plain;charset=shift_jis", b"\x95\x5c".to_vec(), "表", ""),
        ("Content-Type: text/plain; charset=latin1", utf16("\u{feff}café"), "café", ""),
        ("Content-Type: application/octet-stream", "\u{feff}café".into(), "café", ""),
        ("Content-Type: application/x-other", cut_in_a_character.clone().into(), &cut_in_a_character[..999], ""),
        ("Content-Type: application/json", b"caf\xe9!".to_vec(), "caf\u{fffd}!", "http_body_text_invalid"),
        ("Content-Type: text/plain; charset=utf8mb4", "café".into(), "café", "http_charset_unknown"),
        ("Content-Encoding: UTF-8", "café".into(), "café", "http_content_encoding_unknown"),
        ("Content-Type: image/png", b"\x89PNG".to_vec(), "iVBORw==", "http_body_not_text"),
    ] {
        let result = get(&TestServer::with_body(header, &body)).await;
        assert_eq!((result["content"].as_str().unwrap(), warning_code(&result)), (content, code), "{header}");
        assert_eq!(result["encoding"] == "base64", code == "http_body_not_text");
    }
}
