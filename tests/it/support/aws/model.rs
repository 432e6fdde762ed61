//! Checks traffic against AWS's published API models.
//!
//! The models are not ours to ship. They come with moto's copy of botocore, so only `::moto` tests can use this.

mod efs;
mod replies;
mod requests;

use std::fs::File;
use std::io::Read;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::Value;
use trowel_sandbox::{Request, Service};

use super::moto_environment;
use crate::support::cloud::text;

/// Each service as botocore names it, and the version of its API.
pub const SERVICES: [(&str, &str); 6] = [
    ("ec2", "2016-11-15"),
    ("iam", "2010-05-08"),
    ("sts", "2011-06-15"),
    ("elb", "2012-06-01"),
    ("elbv2", "2015-12-01"),
    ("efs", "2015-02-01"),
];

/// What is wrong, if anything is.
type Verdict = Result<(), String>;

/// Requests to other clouds pass.
#[track_caller]
pub fn check_request(request: &Request) {
    let Request { method, path, query, body, .. } = request;
    assert_eq!(request_flaw(request), None, "{method} {path}?{query} {body}");
}

/// For the services that answer in XML.
#[track_caller]
pub fn check_reply(service: &str, action: &str, status: u16, body: &str) {
    assert_eq!(reply_flaw(service, action, status, body), None, "{service}:{action}: {status} {body}");
}

#[track_caller]
pub fn check_efs_reply(method: &str, path: &str, status: u16, body: &str) {
    assert_eq!(
        efs::check_reply(Model::of("efs"), method, path, status, body),
        Ok(()),
        "{method} {path}: {status} {body}"
    );
}

pub fn request_flaw(request: &Request) -> Option<String> {
    if !request.service.is_aws() {
        return None;
    }
    match service_of(request) {
        Some("efs") => efs::check_request(Model::of("efs"), request).err(),
        Some(service) => requests::check(Model::of(service), request).err(),
        None => Some("the version is unknown".into()),
    }
}

pub fn reply_flaw(service: &str, action: &str, status: u16, body: &str) -> Option<String> {
    replies::check(Model::of(service), action, status, body).err()
}

/// One of the names in [`SERVICES`].
pub fn service_of(request: &Request) -> Option<&'static str> {
    if request.service == Service::Efs {
        return Some("efs");
    }
    SERVICES.into_iter().find(|(_, version)| request.body["Version"] == *version).map(|(service, _)| service)
}

/// Every action of a service by name, with its method and its path in `http`.
pub fn operations(service: &str) -> impl Iterator<Item = (&'static String, &'static Value)> + use<> {
    fields(&Model::of(service).0["operations"])
}

/// A service's `service-2.json`.
struct Model(Value);

impl Model {
    fn of(service: &str) -> &'static Model {
        static MODELS: [OnceLock<Model>; SERVICES.len()] = [const { OnceLock::new() }; SERVICES.len()];
        let index = SERVICES.iter().position(|(name, _)| *name == service).expect("the service is known");
        MODELS[index].get_or_init(|| {
            let path =
                format!("{}/{service}/{}/service-2.json.gz", text(&moto_environment()["models"]), SERVICES[index].1);
            let file = File::open(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
            let mut json = Vec::new();
            GzDecoder::new(file).read_to_end(&mut json).unwrap();
            Model(serde_json::from_slice(&json).unwrap())
        })
    }

    /// EC2 has a dialect of its own for the names of parameters and for lists.
    fn is_ec2(&self) -> bool {
        self.0["metadata"]["protocol"] == "ec2"
    }

    fn operation(&self, action: &str) -> Result<&Value, String> {
        self.0["operations"].get(action).ok_or(format!("the action {action} is unknown"))
    }

    /// The shape that a member, an input or an output refers to. `Null` if there is none.
    fn shape(&self, reference: &Value) -> &Value {
        &self.0["shapes"][reference["shape"].as_str().unwrap_or_default()]
    }

    /// An error must be one of the operation's, with its status, or one that any operation can give.
    fn check_error(&self, operation: &Value, status: u16, code: &str) -> Verdict {
        const COMMON: [&str; 4] = ["AccessDenied", "AccessDeniedException", "Throttling", "ValidationError"];
        // EC2's model lists no errors.
        if self.is_ec2() || COMMON.contains(&code) {
            return Ok(());
        }
        let is_it = |error: &&Value| self.shape(error)["error"].get("code").unwrap_or(&error["shape"]) == code;
        let error = items(&operation["errors"]).iter().find(is_it).ok_or(format!("the error {code} is unknown"))?;
        let wanted = &self.shape(error)["error"]["httpStatusCode"];
        if wanted == status { Ok(()) } else { Err(format!("{code} has the status {wanted}")) }
    }
}

/// Checks a value that is written as text, as in a form or in XML.
fn check_scalar(shape: &Value, value: &str, at: &str) -> Verdict {
    let kind = shape["type"].as_str().unwrap_or_default();
    let is_within = |size: i64| {
        shape["min"].as_i64().is_none_or(|min| min <= size) && shape["max"].as_i64().is_none_or(|max| size <= max)
    };
    let fits = match kind {
        _ if shape["enum"].is_array() && !items(&shape["enum"]).iter().any(|allowed| allowed == value) => {
            return Err(format!("{at} is none of {}", shape["enum"]));
        }
        "string" => is_within(value.chars().count() as i64),
        "integer" => value.parse::<i32>().is_ok_and(|number| is_within(number.into())),
        "long" => value.parse().is_ok_and(is_within),
        "double" | "float" => value.parse::<f64>().is_ok(),
        "boolean" => value == "true" || value == "false",
        "timestamp" => value.parse::<jiff::Timestamp>().is_ok(),
        "blob" => BASE64_STANDARD.decode(value).is_ok(),
        _ => false,
    };
    if fits { Ok(()) } else { Err(format!("{at} is no valid {kind}")) }
}

/// `has` says whether the member of this name is present.
fn check_required(shape: &Value, at: &str, has: impl Fn(&str) -> bool) -> Verdict {
    let missing = items(&shape["required"]).iter().filter_map(Value::as_str).find(|name| !has(name));
    missing.map_or(Ok(()), |name| Err(format!("{at}.{name} is missing")))
}

/// A member's name in XML or in a query.
fn location_name<'a>(name: &'a str, member: &'a Value) -> &'a str {
    member["locationName"].as_str().unwrap_or(name)
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
