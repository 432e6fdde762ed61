//! What the simulated Azure stores.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;

#[derive(Clone, Default)]
pub(crate) struct Azure {
    pub(super) tokens: HashMap<String, Token>,
    pub(super) groups: Vec<Value>,
    /// A resource contains its children. The list of its users is not stored, but worked out when it is shown.
    pub(super) resources: Vec<Value>,
    pub(super) running: Vec<Operation>,
    /// The finished operations by ID, each with its error if it failed.
    pub(super) ended: HashMap<String, Option<Value>>,
    pub(super) registrations: HashMap<&'static str, bool>,
    /// The number of requests so far, by the name of their rate limit.
    pub(super) request_counts: HashMap<&'static str, u64>,
}

#[derive(Clone)]
pub struct Token {
    pub issued: Instant,
    pub lifetime: Duration,
}

#[derive(Clone)]
pub struct Operation {
    pub id: String,
    pub work: Work,
    /// The ID of what it acts on, which may be a child.
    pub subject: String,
    pub started: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Put,
    Delete,
    DeleteGroup,
    Register(&'static str),
}
