//! MCP on stdin and stdout.
//!
//! rmcp's own transport drops bad lines in silence, runs a repeated request id twice, and gives calls five seconds to
//! finish once stdin ends. This one answers each of those.

use std::{
    collections::HashSet,
    io::{self, Write},
    thread,
};

use rmcp::{
    RoleServer, ServiceExt,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorData, JsonRpcMessage, RequestId,
        ServerJsonRpcMessage,
    },
    service::ServerInitializeError,
    transport::Transport,
};
use tokio::sync::{mpsc, oneshot};

use crate::{
    handler::Handler,
    harness::upstream::InputEnded,
    lines::{BadLine, next_message},
};

const MOST_OPEN_CALLS: usize = 4096;
const QUEUED_LINES: usize = 16;

/// Serves until stdin has ended and every call has been answered.
pub async fn serve_stdio(handler: Handler) -> io::Result<()> {
    let (to_server, incoming) = mpsc::channel(QUEUED_LINES);
    let (outgoing, to_client) = mpsc::channel(QUEUED_LINES);
    let (writing, written) = oneshot::channel::<()>();
    let complaints = outgoing.downgrade();
    // Threads of their own, because a read of stdin cannot be cancelled and would hold up the runtime's shutdown.
    thread::Builder::new().name("stdin".into()).spawn(move || read(&to_server, &complaints))?;
    thread::Builder::new().name("stdout".into()).spawn(move || {
        write(to_client);
        drop(writing);
    })?;
    let transport = Stdio {
        incoming,
        outgoing,
        open: HashSet::new(),
        asked: HashSet::new(),
        refusal: None,
        input_ended: InputEnded::default(),
    };
    match handler.serve(transport).await {
        Ok(service) => drop(service.waiting().await),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(io::Error::other(format!("the MCP handshake failed: {error}"))),
    }
    let _ = written.await;
    Ok(())
}

fn read(to_server: &mpsc::Sender<ClientJsonRpcMessage>, complaints: &mpsc::WeakSender<ServerJsonRpcMessage>) {
    let mut stdin = io::BufReader::with_capacity(64 * 1024, io::stdin());
    while let Ok(Some(line)) = next_message(&mut stdin) {
        let delivered = match line {
            Ok(message) => to_server.blocking_send(message).is_ok(),
            Err(bad) => {
                let BadLine { error, id } = *bad;
                complaints
                    .upgrade()
                    .is_some_and(|to_client| to_client.blocking_send(JsonRpcMessage::error(error, id)).is_ok())
            }
        };
        if !delivered {
            return;
        }
    }
}

fn write(mut messages: mpsc::Receiver<ServerJsonRpcMessage>) {
    let mut stdout = io::BufWriter::with_capacity(64 * 1024, io::stdout());
    while let Some(message) = messages.blocking_recv() {
        let written = serde_json::to_writer(&mut stdout, &message).map_err(io::Error::from);
        // A client that has stopped listening also ends stdin, and until then its calls are still seen through.
        let _ = written.and_then(|()| stdout.write_all(b"\n")).and_then(|()| stdout.flush());
    }
}

struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<ServerJsonRpcMessage>,
    /// The requests that are yet to be answered.
    open: HashSet<RequestId>,
    /// This server's own questions that are yet to be answered.
    asked: HashSet<RequestId>,
    /// Kept here until it is sent, because `receive` may be dropped at any await.
    refusal: Option<ServerJsonRpcMessage>,
    /// A `subscriptions/listen` has no end of its own, and would hold up the exit.
    input_ended: InputEnded,
}

impl Stdio {
    fn admit(&mut self, message: &mut ClientJsonRpcMessage) -> bool {
        match message {
            JsonRpcMessage::Request(request) => {
                if let ClientRequest::SubscriptionsListenRequest(listen) = &mut request.request {
                    listen.extensions.insert(self.input_ended.clone());
                }
                // Under its id, the refusal of a repeat would pass for the answer to the call that is open.
                let (why, id) = if self.open.contains(&request.id) {
                    (format!("request id {} is already in use", request.id), None)
                } else if self.open.len() >= MOST_OPEN_CALLS {
                    (format!("{MOST_OPEN_CALLS} calls are open; wait for some answers"), Some(request.id.clone()))
                } else {
                    return self.open.insert(request.id.clone());
                };
                self.refusal = Some(JsonRpcMessage::error(ErrorData::invalid_request(why, None), id));
                false
            }
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification {
                    cancelled.params.request_id.as_ref().map(|id| self.open.remove(id));
                }
                true
            }
            // Before the handshake rmcp would end on a stray answer.
            JsonRpcMessage::Response(response) => self.asked.remove(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref().is_some_and(|id| self.asked.remove(id)),
        }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Request(question) => {
                self.asked.insert(question.id.clone());
                None
            }
            JsonRpcMessage::Notification(_) => None,
        };
        answered.map(|id| self.open.remove(id));
        let outgoing = self.outgoing.clone();
        async move { outgoing.send(message).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if self.refusal.is_some() {
                self.outgoing.reserve().await.ok()?.send(self.refusal.take()?);
            }
            match self.incoming.recv().await {
                Some(mut message) => {
                    if self.admit(&mut message) {
                        return Some(message);
                    }
                }
                None if self.open.is_empty() => return None,
                None => {
                    self.input_ended.0.cancel();
                    // Nobody is left to answer, and the call that asked would hold up the exit.
                    if let Some(id) = self.asked.extract_if(|_| true).next() {
                        return Some(JsonRpcMessage::error(
                            ErrorData::internal_error("stdin has ended", None),
                            Some(id),
                        ));
                    }
                    // rmcp drops this future to send each message, and then asks again.
                    std::future::pending().await
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
