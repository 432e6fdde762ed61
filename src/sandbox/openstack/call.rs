//! A parsed request to an OpenStack service, together with the settings that apply to it.

use serde_json::Value;
use url::form_urlencoded;

use crate::endpoint::Endpoint;
use crate::{Options, Request};

pub struct Call<'a> {
    pub request: &'a Request,
    pub options: &'a Options,
    pub origin: String,
    pub endpoint: Endpoint,
    pub query: Vec<(String, String)>,
    segments: Vec<String>,
}

/// The user and the project that a valid token stands for.
#[derive(Clone)]
pub struct Caller {
    pub user_id: String,
    pub project_id: String,
    pub is_admin: bool,
    pub may_use_octavia: bool,
}

impl Caller {
    pub fn new(user_id: &str, project_id: &str, roles: &[&str]) -> Self {
        let is_admin = roles.contains(&"admin");
        let may_use_octavia = is_admin || roles.contains(&super::octavia::ROLE);
        Self { user_id: user_id.to_owned(), project_id: project_id.to_owned(), is_admin, may_use_octavia }
    }

    pub fn owns(&self, resource: &Value) -> bool {
        self.is_admin || resource["project_id"] == self.project_id
    }
}

impl<'a> Call<'a> {
    pub fn new(request: &'a Request, options: &'a Options, origin: String, endpoint: Endpoint) -> Self {
        let query = form_urlencoded::parse(request.query.as_bytes()).into_owned().collect();
        Call { request, options, origin, endpoint, query, segments: request.segments() }
    }

    pub fn method(&self) -> &str {
        &self.request.method
    }

    pub fn path(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub fn body(&self) -> &Value {
        &self.request.body
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.request.headers.get(name).map(String::as_str)
    }

    pub fn parameters(&self, name: &str) -> Vec<&str> {
        self.query.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters(name).pop()
    }

    /// The URL of `path` in the service that was called.
    pub fn url(&self, path: &str) -> String {
        format!("{}{}{path}", self.origin, self.request.service.prefix())
    }

    /// The client's `limit`, capped by the server's own.
    pub fn page_size(&self) -> Option<usize> {
        let asked = self.parameter("limit").and_then(|limit| limit.parse().ok());
        [asked, self.options.page_size].into_iter().flatten().filter(|&size| size > 0).min()
    }

    /// An entry of `<collection>_links`: the path that was called, with another query.
    pub fn page_link(&self, rel: &str, query: &[(&str, &str)]) -> Value {
        let origin = self.options.page_link_origin.as_ref().unwrap_or(&self.origin);
        let prefix = self.request.service.prefix();
        let path = &self.request.path;
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        serde_json::json!({"rel": rel, "href": format!("{origin}{prefix}{path}?{query}")})
    }
}
