//! Replies and refusals: as XML in EC2's dialect and in that of IAM, STS and ELB, and as JSON for EFS.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::json::{new_uuid, overlay, plain};
use crate::reply::Reply;

pub type Outcome<T = Value> = Result<T, Refusal>;

pub struct Refusal {
    status: u16,
    code: &'static str,
    message: String,
    /// Further fields, which only EFS has.
    details: Value,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Refusal {
        Refusal { status, code, message: message.into(), details: Value::Null }
    }

    pub fn with_details(self, details: Value) -> Refusal {
        Refusal { details, ..self }
    }
}

pub fn bad_request(code: &'static str, message: impl Into<String>) -> Refusal {
    Refusal::new(400, code, message)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Ec2,
    Iam,
    Sts,
    ClassicElb,
    /// The second version, for network and application load balancers.
    Elb,
    Efs,
}

impl Api {
    pub fn of_version(version: &str) -> Option<Api> {
        [Api::Ec2, Api::Iam, Api::Sts, Api::ClassicElb, Api::Elb].into_iter().find(|api| api.version() == version)
    }

    /// The service's name in a signature's scope and in a policy's actions.
    pub fn name(self) -> &'static str {
        match self {
            Api::Ec2 => "ec2",
            Api::Iam => "iam",
            Api::Sts => "sts",
            Api::ClassicElb | Api::Elb => "elasticloadbalancing",
            Api::Efs => "elasticfilesystem",
        }
    }

    fn version(self) -> &'static str {
        match self {
            Api::Ec2 => "2016-11-15",
            Api::Iam => "2010-05-08",
            Api::Sts => "2011-06-15",
            Api::ClassicElb => "2012-06-01",
            Api::Elb => "2015-12-01",
            Api::Efs => "2015-02-01",
        }
    }

    /// The result is `Null` for an action that returns no data.
    pub fn reply(self, action: &str, result: Value) -> Reply {
        let id = new_uuid();
        let body = match (self, result) {
            (Api::Efs, result) => return json_reply(efs_status(action), result).header("x-amzn-requestid", id),
            (Api::Ec2, Value::Null) => json!({"requestId": id, "return": true}),
            (Api::Ec2, result) => overlay(result, &json!({"requestId": id})),
            (_, result) => json!({format!("{action}Result"): result, "ResponseMetadata": {"RequestId": id}}),
        };
        self.document(200, &format!("{action}Response"), &body).header("x-amzn-requestid", id)
    }

    pub fn refuse(self, Refusal { status, code, message, details }: Refusal) -> Reply {
        let id = new_uuid();
        if self == Api::Efs {
            let body = overlay(json!({"ErrorCode": code, "Message": message}), &details);
            return json_reply(status, body).header("x-amzn-errortype", code).header("x-amzn-requestid", id);
        }
        if self == Api::Ec2 {
            let body = json!({"Errors": {"Error": {"Code": code, "Message": message}}, "RequestID": id});
            return self.document(status, "Response", &body).header("x-amzn-requestid", id);
        }
        let body = json!({"Error": {"Type": "Sender", "Code": code, "Message": message}, "RequestId": id});
        self.document(status, "ErrorResponse", &body).header("x-amzn-requestid", id)
    }

    fn document(self, status: u16, root: &str, body: &Value) -> Reply {
        let name = self.name();
        let version = self.version();
        let content = self.content(body);
        let declaration = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
        let opening = match self {
            Api::Ec2 if status != 200 => format!("{declaration}\n<{root}>"),
            Api::Ec2 => format!("{declaration}\n<{root} xmlns=\"http://ec2.amazonaws.com/doc/{version}/\">"),
            Api::ClassicElb | Api::Elb => format!("<{root} xmlns=\"http://{name}.amazonaws.com/doc/{version}/\">"),
            _ => format!("<{root} xmlns=\"https://{name}.amazonaws.com/doc/{version}/\">"),
        };
        Reply::new(status, json!(format!("{opening}{content}</{root}>"))).header("content-type", "text/xml")
    }

    fn content(self, value: &Value) -> String {
        let entry = if self == Api::Ec2 { "item" } else { "member" };
        match value {
            Value::Object(fields) => fields.iter().map(|(name, field)| self.element(name, field)).collect(),
            Value::Array(items) => items.iter().map(|item| self.element(entry, item)).collect(),
            scalar => escape(&plain(scalar)),
        }
    }

    fn element(self, name: &str, value: &Value) -> String {
        match self.content(value) {
            _ if value.is_null() => String::new(),
            // A map is written like a list, with `entry` in place of `member`.
            content if name.ends_with("Map") => format!("<{name}>{}</{name}>", content.replace("member>", "entry>")),
            content if content.is_empty() => format!("<{name}/>"),
            content => format!("<{name}>{content}</{name}>"),
        }
    }
}

fn efs_status(action: &str) -> u16 {
    match action {
        "CreateFileSystem" => 201,
        "DeleteFileSystem" | "DeleteMountTarget" | "ModifyMountTargetSecurityGroups" => 204,
        _ => 200,
    }
}

fn json_reply(status: u16, mut body: Value) -> Reply {
    drop_nulls(&mut body);
    Reply::new(status, body)
}

/// AWS leaves out a field that has no value.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn escape(text: &str) -> String {
    // XML has no way to write most control characters.
    let text = text.replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// RFC 3986's encoding, which signatures and returned policies use: a space is `%20`.
pub fn percent_encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
