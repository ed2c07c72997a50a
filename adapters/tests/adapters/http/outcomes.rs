//! The verdict for each way in which a request can end, and above all whether it may have arrived.

use melra_core::{
    adapter::{Adapter, Fault, Observation, Probe, Verdict},
    operation::{HttpOp, http::Method},
};
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use super::{
    fixture::{LONG_TIMEOUT_MS, adapter_with_policy, observe, permit, send},
    server::{AfterReply, TestServer},
};
use crate::support::dispatch_handle_stopped_by;

#[tokio::test]
async fn the_status_decides_the_verdict() {
    let cases = [
        (204, Verdict::Succeeded),
        (304, Verdict::Declined("http_status:304".into())),
        (429, Verdict::Declined("http_status:429".into())),
        (500, Verdict::Faltered("http_status:500".into())),
        (502, Verdict::Unknown("http_status:502".into())),
        (503, Verdict::Faltered("http_status:503".into())),
        (504, Verdict::Unknown("http_status:504".into())),
    ];
    for (status, verdict) in cases {
        let server = TestServer::with_status(&format!("{status} Said"), "");
        let output = send(json!({"method": "POST", "url": server.url("/")})).await.unwrap();
        assert_eq!((output.verdict, &output.result["success"]), (verdict, &json!(status == 204)));
        assert_eq!(server.requests().len(), 1);
        let observed = observe(&adapter_with_policy(json!({})), server.url("/")).await;
        assert!(matches!(observed, Observation::Response(result) if result["status"] == status));
    }
}

#[tokio::test]
async fn a_request_that_arrived_and_got_no_whole_answer_is_unknown() {
    let cases = [
        ("", "http_closed_without_response"),
        ("nonsense\r\n\r\n", "http_response_invalid"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", "http_response_incomplete"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "http_response_incomplete"),
        ("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", "http_upgrade_refused"),
    ];
    for (raw_reply, code) in cases {
        let server = TestServer::with_raw_reply(raw_reply, AfterReply::Close);
        let outcome = send(json!({"method": "PUT", "url": server.url("/?key=hush"), "content": "a"})).await;
        assert_eq!(outcome, Err(Fault::Unknown(code.into())));
        assert_eq!(server.requests().len(), 1);
        assert_eq!(observe(&adapter_with_policy(json!({})), server.url("/")).await, Observation::Silent(code.into()));
    }
}

#[tokio::test]
async fn a_timeout_or_stop_after_the_request_arrived_is_unknown() {
    for raw_reply in ["", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"] {
        for code in ["task_cancelled", "http_timeout"] {
            let server = TestServer::with_raw_reply(raw_reply, AfterReply::KeepOpen);
            let stop = CancellationToken::new();
            let adapter = adapter_with_policy(json!({}));
            let request = permit(json!({"method": "POST", "url": server.url("/"), "timeoutMs": LONG_TIMEOUT_MS}));
            let (outcome, ()) = tokio::join!(adapter.dispatch(request, dispatch_handle_stopped_by(&stop)), async {
                server.request_arrived().await;
                interrupt_request(code, &stop).await;
            });
            assert_eq!(outcome, Err(Fault::Unknown(code.into())));
            assert_eq!(server.requests().len(), 1);
        }
    }
}

#[tokio::test]
async fn a_timeout_or_stop_during_the_handshake_sent_nothing() {
    for (code, fault) in
        [("task_cancelled", Fault::Stopped), ("http_timeout", Fault::Unreachable("http_timeout".into()))]
    {
        let silent_listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stop = CancellationToken::new();
        let adapter = adapter_with_policy(json!({}));
        let url = format!("https://{}/", silent_listener.local_addr().unwrap());
        let request = permit(json!({"method": "POST", "url": url, "timeoutMs": LONG_TIMEOUT_MS}));
        let server = async {
            let (connection, _) = silent_listener.accept().await.unwrap();
            connection.readable().await.unwrap();
            interrupt_request(code, &stop).await;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = adapter.dispatch(request, dispatch_handle_stopped_by(&stop)) => outcome,
            never = server => never,
        };
        assert_eq!(outcome, Err(fault));
    }
}

/// Ends a request in flight with the error `code`: by cancelling it, or by moving the clock past its timeout.
async fn interrupt_request(code: &str, stop: &CancellationToken) {
    if code == "task_cancelled" {
        return stop.cancel();
    }
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_millis(LONG_TIMEOUT_MS)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_refused_connection_sent_nothing() {
    // Bound and not listening, so that the port stays this test's own.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/?key=hush", closed.local_addr().unwrap());
    let outcome = send(json!({"method": "POST", "url": url})).await;
    let Err(Fault::Unreachable(reason)) = outcome else { panic!("{outcome:?}") };
    assert!(reason.starts_with("ECONNREFUSED: ") && !reason.contains("hush"), "{reason}");
    assert_eq!(observe(&adapter_with_policy(json!({})), url).await, Observation::Silent(reason));
}

#[tokio::test]
async fn nothing_is_sent_once_stopped_or_without_a_permit() {
    let server = TestServer::with_status("200 OK", "");
    let stop = CancellationToken::new();
    let adapter = adapter_with_policy(json!({}));
    stop.cancel();
    let request = permit(json!({"method": "POST", "url": server.url("/")}));
    assert_eq!(adapter.dispatch(request, dispatch_handle_stopped_by(&stop)).await, Err(Fault::Stopped));
    let change = Probe::Http(HttpOp::without_headers_or_body(Method::Delete, server.url("/"), LONG_TIMEOUT_MS));
    assert!(matches!(adapter.observe(&change).await, Observation::Unanswerable(_)));
    assert!(server.requests().is_empty());
}
