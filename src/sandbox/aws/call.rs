//! A request whose signature has been verified, and the paging of its reply.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::form::Form;
use super::keys::{Holder, Key};
use super::options::Options;
use super::wire::{Api, Outcome, Refusal, bad_request};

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
        let Paging { token_parameter, size_parameter, sizes, default_size, error_code } = self.paging();
        let invalid = |name| bad_request(error_code, format!("The value of {name} is invalid."));
        let size = match self.form.get(size_parameter) {
            Some(size) => {
                size.parse().ok().filter(|size| sizes.contains(size)).ok_or_else(|| invalid(size_parameter))?
            }
            None => default_size,
        };
        let first = match self.form.get(token_parameter) {
            Some(text) => decode_token(text).ok_or_else(|| invalid(token_parameter))?,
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

    fn paging(&self) -> Paging {
        if self.api != Api::Ec2 {
            return Paging {
                token_parameter: "Marker",
                size_parameter: "MaxItems",
                sizes: 1..=1000,
                default_size: 100,
                error_code: "ValidationError",
            };
        }
        let largest = if self.action == "DescribeRouteTables" { 100 } else { 1000 };
        Paging {
            token_parameter: "NextToken",
            size_parameter: "MaxResults",
            sizes: 5..=largest,
            default_size: usize::MAX,
            error_code: "InvalidParameterValue",
        }
    }
}

/// How an action pages its list.
struct Paging {
    token_parameter: &'static str,
    size_parameter: &'static str,
    sizes: RangeInclusive<usize>,
    default_size: usize,
    error_code: &'static str,
}

fn decode_token(token: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()?;
    text.strip_prefix("from ").map(String::from)
}
