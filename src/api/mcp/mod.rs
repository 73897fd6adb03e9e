//! The Model Context Protocol: the jobs as tools for agents, at `/mcp` and on standard input and output.
//!
//! A tool takes the fields of its HTTP route and answers in compact text, since every token of it fills an agent's
//! context. No state is kept between calls, so any replica can answer any of them.

mod analyze;
mod answer;
mod call;
mod changes;
mod compare;
mod grep;
mod handler;
mod here;
mod history;
mod http;
mod issue;
mod list_repos;
mod list_tree;
mod outline;
mod page;
mod pull_request;
mod read_file;
mod relay;
mod retrieve;
mod schema;
mod symbol;
mod tools;

pub use self::here::serve_stdio;
pub use self::http::{PATH, oauth_routes, over_http, refusal};
pub use self::relay::relay_stdio;
