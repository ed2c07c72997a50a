//! MELRA's MCP server.
//!
//! MCP types stop here: a tool call becomes a call on the [`Kernel`](melra_actors::Kernel), and nothing is decided
//! on the way. Whatever a client sends, it gets an answer and the server carries on.

mod call;
mod capabilities;
mod compat;
mod elicitation;
mod handler;
mod harness;
mod images;
mod instructions;
mod jsonrpc;
mod limit;
mod operator_wait;
mod progress;
mod reply;
mod stdio;
mod tool_names;
mod tools;
pub mod web;

pub use handler::Handler;
pub use jsonrpc::MAX_MESSAGE_BYTES;
pub use limit::ReplyLimit;
pub use stdio::serve_stdio;

pub use crate::compat::root::*;
