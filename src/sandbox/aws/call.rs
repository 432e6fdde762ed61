//! A request whose signature has been verified.

use std::cell::Cell;

use super::form::Form;
use super::keys::{Holder, Key};
use super::options::Options;
use super::wire::{Api, Refusal, bad_request};
use crate::Request;

pub struct Call<'a> {
    pub api: Api,
    pub action: &'a str,
    pub request: &'a Request,
    /// For EFS, this is the query.
    pub form: &'a Form,
    pub region: &'a str,
    pub key: Key,
    pub is_back_door: bool,
    /// The option of that name, which the call may count down.
    pub failing_nat_gateways: Cell<usize>,
    pub options: &'a Options,
}

impl Call<'_> {
    /// The ARN of something global, such as `role/x` in `iam`.
    pub fn arn(&self, service: &str, account: &str, resource: &str) -> String {
        format!("arn:{}:{service}::{account}:{resource}", self.partition())
    }

    /// The ARN of something that a service holds for this account and region.
    pub fn regional_arn(&self, api: Api, resource: &str) -> String {
        format!("arn:{}:{}:{}:{}:{resource}", self.partition(), api.name(), self.region, self.key.account)
    }

    fn partition(&self) -> &'static str {
        match self.region {
            region if region.starts_with("cn-") => "aws-cn",
            region if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        }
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
}
