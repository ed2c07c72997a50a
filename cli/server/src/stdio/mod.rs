//! Serves MCP on stdin and stdout.
//!
//! rmcp's own transport drops bad lines in silence, runs a repeated request id twice, and gives calls only five seconds
//! to finish once stdin ends. This transport answers bad lines, refuses repeated ids, and waits for every call.

mod streams;

use std::{collections::HashSet, io};

use rmcp::{
    RoleServer, ServiceExt,
    model::{
        ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorData, JsonRpcMessage, JsonRpcRequest, RequestId,
        ServerJsonRpcMessage,
    },
    service::ServerInitializeError,
    transport::Transport,
};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    sync::mpsc,
};
use tokio_util::task::AbortOnDropHandle;

use self::streams::{Input, Output, StandardStreams};
use crate::{
    handler::Handler,
    harness::upstream::InputEnded,
    jsonrpc::{BadMessage, MessageReader},
};

/// The most requests that may await an answer at once.
const MAX_OPEN_CALLS: usize = 4096;
/// How many messages may queue between the server and the reader or the writer.
const QUEUE_CAPACITY: usize = 16;
const IO_BUFFER_BYTES: usize = 64 * 1024;

/// Serves until stdin has ended and every call has been answered.
pub async fn serve_stdio(handler: Handler) -> io::Result<()> {
    let (to_server, incoming) = mpsc::channel(QUEUE_CAPACITY);
    let (outgoing, to_client) = mpsc::channel(QUEUE_CAPACITY);
    let streams = StandardStreams::open();
    let reader = read_stdin(streams.input, to_server, outgoing.downgrade());
    let writer = write_stdout(streams.output, to_client);
    // These handles end their tasks when they are dropped, before `streams` puts the descriptors' flags back.
    let _reader = AbortOnDropHandle::new(tokio::spawn(reader));
    let writer = AbortOnDropHandle::new(tokio::spawn(writer));

    let transport = StdioTransport {
        incoming,
        outgoing,
        open_client_requests: HashSet::new(),
        open_server_requests: HashSet::new(),
        unsent_refusal: None,
        input_ended: InputEnded::default(),
    };
    let served = match handler.serve(transport).await {
        Ok(service) => {
            let _ = service.waiting().await;
            Ok(())
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(format!("the MCP handshake failed: {error}"))),
    };
    let _ = writer.await;
    served
}

/// Passes each message on stdin to the server, and answers each bad line itself, until stdin or the server ends.
async fn read_stdin(
    stdin: Input,
    to_server: mpsc::Sender<ClientJsonRpcMessage>,
    error_replies: mpsc::WeakSender<ServerJsonRpcMessage>,
) {
    let mut messages = MessageReader::new(BufReader::with_capacity(IO_BUFFER_BYTES, stdin));
    while let Some(line) = messages.next().await {
        let is_delivered = match line {
            Ok(message) => to_server.send(message).await.is_ok(),
            Err(bad) => {
                let BadMessage { error, id } = *bad;
                let Some(to_client) = error_replies.upgrade() else { return };
                to_client.send(JsonRpcMessage::error(error, id)).await.is_ok()
            }
        };
        if !is_delivered {
            return;
        }
    }
}

/// Writes each message to stdout as one line, until the server has dropped its sender.
async fn write_stdout(mut stdout: Output, mut messages: mpsc::Receiver<ServerJsonRpcMessage>) {
    let mut lines = Vec::new();
    while let Some(message) = messages.recv().await {
        // A client that has stopped listening will also end stdin. Until then its calls still run to their end.
        let _ = append_line(&mut lines, message);
        // Messages that are already waiting share one write.
        if messages.is_empty() || lines.len() >= IO_BUFFER_BYTES {
            let _ = stdout.write_all(&lines).await;
            let _ = stdout.flush().await;
            lines.clear();
            lines.shrink_to(IO_BUFFER_BYTES);
        }
    }
}

fn append_line(lines: &mut Vec<u8>, message: ServerJsonRpcMessage) -> serde_json::Result<()> {
    serde_json::to_writer(&mut *lines, &message)?;
    lines.push(b'\n');
    Ok(())
}

/// The server's end of the channels to the reader and the writer. It tracks which requests await an answer.
struct StdioTransport {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<ServerJsonRpcMessage>,
    /// The client's requests that the server has yet to answer.
    open_client_requests: HashSet<RequestId>,
    /// The server's own requests, such as approval forms, that the client has yet to answer.
    open_server_requests: HashSet<RequestId>,
    /// The answer to a refused request. It is kept here until it is sent, because `receive` may be dropped at any
    /// await.
    unsent_refusal: Option<ServerJsonRpcMessage>,
    /// Ends each `subscriptions/listen` and each wait for an operator, which would hold up the exit.
    input_ended: InputEnded,
}

impl StdioTransport {
    /// Notes a message from the client, and returns whether rmcp should get it.
    fn admit(&mut self, message: &mut ClientJsonRpcMessage) -> bool {
        match message {
            JsonRpcMessage::Request(request) => self.admit_request(request),
            JsonRpcMessage::Notification(sent) => {
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.open_client_requests.remove(id);
                }
                true
            }
            // An answer to no request is dropped, because before the handshake it would make rmcp stop.
            JsonRpcMessage::Response(response) => self.open_server_requests.remove(&response.id),
            JsonRpcMessage::Error(error) => match &error.id {
                Some(id) => self.open_server_requests.remove(id),
                None => false,
            },
        }
    }

    /// Opens a request and returns true, or queues its refusal and returns false.
    fn admit_request(&mut self, request: &mut JsonRpcRequest<ClientRequest>) -> bool {
        match &mut request.request {
            ClientRequest::SubscriptionsListenRequest(listen) => listen.extensions.insert(self.input_ended.clone()),
            ClientRequest::CallToolRequest(call) => call.extensions.insert(self.input_ended.clone()),
            _ => None,
        };

        if self.open_client_requests.contains(&request.id) {
            // The refusal carries no id. With the id, it would pass for the answer to the call that is still open.
            self.queue_refusal(format!("request id {} is already in use", request.id), None);
            return false;
        }
        if self.open_client_requests.len() >= MAX_OPEN_CALLS {
            let reason = format!("{MAX_OPEN_CALLS} calls are open; wait for some answers");
            self.queue_refusal(reason, Some(request.id.clone()));
            return false;
        }
        self.open_client_requests.insert(request.id.clone());
        true
    }

    fn queue_refusal(&mut self, reason: String, id: Option<RequestId>) {
        self.unsent_refusal = Some(JsonRpcMessage::error(ErrorData::invalid_request(reason, None), id));
    }

    /// Stands in for the client after stdin has ended, until its open calls have all been answered.
    async fn receive_after_end_of_input(&mut self) -> Option<ClientJsonRpcMessage> {
        if self.open_client_requests.is_empty() {
            return None;
        }
        self.input_ended.0.cancel();

        // Nobody is left to answer the server's requests, and a call that waits for an answer would hold up the exit.
        if let Some(id) = self.open_server_requests.extract_if(|_| true).next() {
            return Some(JsonRpcMessage::error(ErrorData::internal_error("stdin has ended", None), Some(id)));
        }
        // rmcp drops this future whenever it has a message to send, and then calls `receive` again.
        std::future::pending().await
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    /// Queues a message for stdout, and notes which request it answers or opens.
    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match &message {
            JsonRpcMessage::Response(response) => {
                self.open_client_requests.remove(&response.id);
            }
            JsonRpcMessage::Error(error) => {
                if let Some(id) = &error.id {
                    self.open_client_requests.remove(id);
                }
            }
            JsonRpcMessage::Request(request) => {
                self.open_server_requests.insert(request.id.clone());
            }
            JsonRpcMessage::Notification(_) => {}
        }

        let outgoing = self.outgoing.clone();
        async move { outgoing.send(message).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    /// Returns the next message that rmcp should handle. `None` stops the server, so it comes only once stdin has ended
    /// and every call has been answered.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if self.unsent_refusal.is_some() {
                let slot = self.outgoing.reserve().await.ok()?;
                slot.send(self.unsent_refusal.take()?);
            }

            let Some(mut message) = self.incoming.recv().await else {
                return self.receive_after_end_of_input().await;
            };
            if self.admit(&mut message) {
                return Some(message);
            }
        }
    }

    /// Does nothing, because the writer ends by itself once this transport has been dropped.
    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
