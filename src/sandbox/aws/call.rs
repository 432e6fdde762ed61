//! A request whose signature holds, and the paging of its reply.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::form::Form;
use super::wire::{Api, Outcome, Refusal, bad_request};
use super::{Holder, Key, Options};

pub struct Call<'a> {
    pub api: Api,
    pub action: &'a str,
    pub form: &'a Form,
    pub region: &'a str,
    pub key: Key,
    pub options: &'a Options,
}

impl Call<'_> {
    /// The ARN of something global, such as `role/x` in `iam`.
    pub fn arn(&self, service: &str, account: &str, resource: &str) -> String {
        let partition = match self.region {
            region if region.starts_with("cn-") => "aws-cn",
            region if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        };
        format!("arn:{partition}:{service}::{account}:{resource}")
    }

    pub fn own_arn(&self, resource: &str) -> String {
        self.arn("iam", &self.key.account, resource)
    }

    pub fn caller(&self) -> String {
        match &self.key.holder {
            Holder::User(name) => self.own_arn(&format!("user/{name}")),
            Holder::Session { role, name, .. } => {
                self.arn("sts", &self.key.account, &format!("assumed-role/{role}/{name}"))
            }
        }
    }

    pub fn unknown_action(&self) -> Refusal {
        bad_request("InvalidAction", format!("The action {} is not valid for this web service.", self.action))
    }

    /// The page of `items` that was asked for, as the list `name`.
    ///
    /// A token holds the next item's key, not its position, so that deleting while paging skips nothing.
    pub fn page(&self, name: &str, items: impl IntoIterator<Item = (String, Value)>) -> Outcome {
        let (token, limit, sizes, usual, invalid) = match (self.api, self.action) {
            (Api::Ec2, "DescribeRouteTables") => {
                ("NextToken", "MaxResults", 5..=100, usize::MAX, "InvalidParameterValue")
            }
            (Api::Ec2, _) => ("NextToken", "MaxResults", 5..=1000, usize::MAX, "InvalidParameterValue"),
            _ => ("Marker", "MaxItems", 1..=1000, 100, "ValidationError"),
        };
        let invalid = |name| bad_request(invalid, format!("The value of {name} is invalid."));
        let size = match self.form.get(limit) {
            Some(size) => size.parse().ok().filter(|size| sizes.contains(size)).ok_or_else(|| invalid(limit))?,
            None => usual,
        };
        let first = match self.form.get(token) {
            Some(text) => decode_token(text).ok_or_else(|| invalid(token))?,
            None => String::new(),
        };
        let mut rest = BTreeMap::from_iter(items).split_off(&first).into_iter();
        let size = size.min(self.options.page_size.unwrap_or(usize::MAX)).max(1);
        let page: Vec<_> = rest.by_ref().take(size).map(|(_, item)| item).collect();
        let next = rest.next().map(|(key, _)| BASE64_STANDARD.encode(format!("from {key}")));
        Ok(match self.api {
            Api::Ec2 => json!({name: page, "nextToken": next}),
            _ => json!({name: page, "IsTruncated": next.is_some(), "Marker": next}),
        })
    }
}

fn decode_token(token: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?;
    text.strip_prefix("from ").map(String::from)
}
