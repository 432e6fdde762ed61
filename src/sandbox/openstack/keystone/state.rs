//! What Keystone stores.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use crate::endpoint::Endpoint;

#[derive(Clone, Default)]
pub struct Keystone {
    pub(super) projects: BTreeMap<String, Project>,
    pub(super) users: BTreeMap<String, User>,
    pub(super) credentials: BTreeMap<String, ApplicationCredential>,
    /// Role names by user and project ID.
    pub(super) assignments: BTreeMap<(String, String), BTreeSet<String>>,
    pub(super) tokens: BTreeMap<String, Token>,
}

#[derive(Clone)]
pub struct Project {
    pub id: String,
    pub name: String,
    pub enabled: bool,
}

#[derive(Clone)]
pub struct User {
    pub id: String,
    pub name: String,
    pub password: Option<String>,
    pub enabled: bool,
}

#[derive(Clone)]
pub struct ApplicationCredential {
    pub id: String,
    pub name: String,
    pub secret: String,
    pub user_id: String,
    pub project_id: String,
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Token {
    pub user_id: String,
    pub credential_id: Option<String>,
    pub project_id: Option<String>,
    pub expires_at: Timestamp,
    pub endpoint: Endpoint,
    /// The body of the reply to the login.
    pub body: Value,
}

impl Token {
    pub fn is_current(&self) -> bool {
        self.endpoint == Endpoint::BackDoor || Timestamp::now() < self.expires_at
    }
}
