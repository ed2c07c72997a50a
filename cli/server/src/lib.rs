//! MELRA's MCP server.
//!
//! MCP types stop here: a tool call becomes a call on the [`Kernel`](melra_actors::Kernel), and nothing is decided
//! on the way. Whatever a client sends, it gets an answer and the server carries on.

mod brief;
mod call;
mod capabilities;
mod elicitation;
mod handler;
mod harness;
mod images;
mod instructions;
mod limit;
mod lines;
mod progress;
mod stdio;
mod tools;
pub mod web;
mod workflow_tools;

pub use handler::Handler;
pub use limit::ReplyLimit;
pub use lines::LONGEST_LINE;
pub use stdio::serve_stdio;
