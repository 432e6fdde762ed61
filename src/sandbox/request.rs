//! A request as the simulated clouds and the tests see it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::form_urlencoded;

#[derive(Clone, Debug)]
pub struct Request {
    pub service: Service,
    pub method: String,
    /// Without the service's prefix or the query, as in `/v2.0/routers`.
    pub path: String,
    pub query: String,
    /// A form is an object of strings. `Null` if there is none, or if it is neither JSON nor a form.
    pub body: Value,
    /// The body as it was sent, which is what a signature covers.
    pub text: String,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
}

impl Request {
    /// Whether it asks for a change. A login does not, nor does a search.
    pub fn is_write(&self) -> bool {
        let only_reads = match self.service {
            Service::Identity => self.path.ends_with("/auth/tokens"),
            Service::Metal => self.method == "POST" && self.path.ends_with("/find"),
            Service::Aws | Service::Elb => {
                ["Describe", "Get", "List", "AssumeRole", "Simulate"].iter().any(|verb| self.action().starts_with(verb))
            }
            Service::Azure => self.path.ends_with("/oauth2/v2.0/token"),
            _ => false,
        };
        self.method != "GET" && !only_reads
    }

    /// Whether it reads resources. A login does not.
    pub fn is_read(&self) -> bool {
        let is_login = match self.service {
            Service::Identity => true,
            Service::Aws => self.action().starts_with("AssumeRole"),
            Service::Azure => self.path.contains("/v2.0/"),
            _ => false,
        };
        !self.is_write() && !is_login
    }

    /// Whether it reads without naming one resource by its ID or its unique name.
    pub fn is_list(&self) -> bool {
        let last = self.segments().pop().unwrap_or_default().to_lowercase();
        let is_list = match self.service {
            Service::Aws => {
                let mut parameters = self.body.as_object().into_iter().flatten();
                let is_about_one = self.action().starts_with("Get") || self.action() == "DescribeVpcAttribute";
                !is_about_one && !parameters.any(|(name, _)| name.ends_with("Id.1") || name == "KeyName.1")
            }
            Service::Elb => {
                let mut parameters = self.body.as_object().into_iter().flatten();
                !parameters.any(|(name, _)| name.ends_with(".member.1"))
            }
            Service::Efs => match self.action() {
                "DescribeFileSystems" => !self.query.contains("FileSystemId="),
                "DescribeMountTargets" => !self.query.contains("MountTargetId="),
                _ => false,
            },
            Service::Metal => ["find", "network", "ip", "firewall"].contains(&last.as_str()),
            // Azure's paths alternate between collections and names.
            Service::Azure => self.segments().len() % 2 == 1,
            _ => last == "detail" || (last.ends_with('s') && !self.path.contains("/os-keypairs/")),
        };
        is_list && self.is_read()
    }

    /// What a request to AWS asks for, as in `DescribeVpcs`. EFS says it with the method and the path.
    pub fn action(&self) -> &str {
        if self.service == Service::Efs {
            return crate::aws::efs_action(self);
        }
        self.body["Action"].as_str().unwrap_or_default()
    }

    pub(crate) fn segments(&self) -> Vec<String> {
        let path = self.path.strip_suffix('/').unwrap_or(&self.path);
        path.split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Identity,
    Network,
    Compute,
    LoadBalancer,
    Share,
    Metal,
    /// EC2, IAM and STS.
    Aws,
    /// Both APIs of AWS's Elastic Load Balancing.
    Elb,
    /// AWS's Elastic File System.
    Efs,
    Azure,
}

impl Service {
    pub fn is_aws(self) -> bool {
        matches!(self, Service::Aws | Service::Elb | Service::Efs)
    }

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Service::Identity => "/identity",
            Service::Network => "/network",
            Service::Compute => "/compute",
            Service::LoadBalancer => "/load-balancer",
            Service::Share => "/share",
            Service::Metal => "/metal",
            Service::Aws | Service::Elb | Service::Efs => "/aws",
            Service::Azure => "/azure",
        }
    }

    /// The service that owns `path`, and the path within it. All of AWS is `Aws` here, as its services share a prefix.
    pub(crate) fn route(path: &str) -> Option<(Service, &str)> {
        use Service::*;
        [Identity, Network, Compute, LoadBalancer, Share, Metal, Aws, Azure].into_iter().find_map(|service| {
            let rest = path.strip_prefix(service.prefix())?;
            (rest.is_empty() || rest.starts_with('/')).then_some((service, rest))
        })
    }
}

pub(crate) fn decode_body(content_type: Option<&String>, text: &str) -> Value {
    if content_type.is_some_and(|value| value.starts_with("application/x-www-form-urlencoded")) {
        return form_urlencoded::parse(text.as_bytes()).collect();
    }
    serde_json::from_str(text).unwrap_or_default()
}
