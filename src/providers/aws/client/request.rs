//! One request to AWS, and its signature.

use std::time::SystemTime;

use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use trowel_cloud::guard;
use url::{Url, form_urlencoded};

use super::{Parameters, Service, parameters};

pub struct Request<'a> {
    pub service: Service,
    pub action: &'a str,
    pub method: Method,
    pub content_type: &'static str,
    pub body: String,
    /// Below the service's URL.
    path: Vec<&'a str>,
    query: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

impl<'a> Request<'a> {
    /// For every service but EFS.
    pub fn form(service: Service, action: &'a str, asked: &Parameters) -> Self {
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("Action", action).append_pair("Version", service.api_version()).extend_pairs(asked);
        let content_type = "application/x-www-form-urlencoded; charset=utf-8";
        let body = form.finish();
        Self { service, action, method: Method::POST, content_type, body, path: Vec::new(), query: String::new() }
    }

    /// For EFS.
    pub fn rest(
        action: &'a str,
        method: Method,
        path: &[&'a str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Self {
        Self {
            service: Service::Efs,
            action,
            method,
            content_type: "application/json",
            body: body.map(|body| body.to_string()).unwrap_or_default(),
            path: [&[Service::Efs.api_version()], path].concat(),
            query: form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish(),
        }
    }

    /// Equal for requests that ask the same.
    pub fn key(&self) -> String {
        format!("{}?{} {}", self.path.join("/"), self.query, self.body)
    }

    /// `None` if an ID in the path is unusable.
    pub fn url(&self, base: Url) -> Option<Url> {
        let mut url = if self.path.is_empty() { base } else { guard::below(base, &self.path)? };
        url.set_query(Some(self.query.as_str()).filter(|query| !query.is_empty()));
        Some(url)
    }

    /// Whether a successful reply is the service's own, and not a gateway's page.
    pub fn is_answered_by(&self, reply: &str) -> bool {
        match self.service {
            Service::Efs => reply.trim().is_empty() || reply.trim_start().starts_with('{'),
            _ => reply.contains(&format!("<{}Response", self.action)),
        }
    }

    /// The headers of Signature Version 4.
    pub fn signature(&self, keys: &Keys, region: &str, url: &Url) -> Option<Parameters> {
        let Keys { access_key_id: id, secret_access_key: secret, session_token: token } = keys;
        let identity = aws_credential_types::Credentials::new(id, secret, token.clone(), None, "call").into();
        let params = SigningParams::builder().identity(&identity).region(region).name(self.service.signing_name());
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build().ok()?;
        let headers = [("content-type", self.content_type)].into_iter();
        let body = SignableBody::Bytes(self.body.as_bytes());
        let request = SignableRequest::new(self.method.as_str(), url.as_str(), headers, body).ok()?;
        Some(parameters(sign(request, &params.into()).ok()?.output().headers()))
    }
}
