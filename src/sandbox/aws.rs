//! AWS in memory: the parts of EC2, IAM and STS that hold a cluster's network, rules and roles.
//!
//! | It starts with | |
//! |---|---|
//! | an account | `123456789012` |
//! | its user `admin` | the key `AKIASANDBOX`, with the secret `sandbox-secret` |
//! | in every region | a default VPC with a main route table, a default group and three subnets |
//!
//! It follows AWS's API reference, and moto where that is silent. The three services share one endpoint, so a request's
//! `Version` selects the service, and its signature selects the region. `POST /accounts` is an addition for tests: it
//! opens another account and answers with its admin's key.

mod call;
mod ec2;
mod form;
mod iam;
mod keys;
mod options;
mod policy;
mod signature;
mod sts;
mod wildcard;
mod wire;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::Request;
use crate::json::new_hex_id;
use crate::reply::Reply;
use call::Call;
use ec2::Region;
use form::Form;
use iam::Iam;
use keys::{Holder, Key, new_id};
pub use options::Options;
use signature::Signature;
use wire::{Api, Outcome, Refusal};

pub const ACCOUNT: &str = "123456789012";
pub const ACCESS_KEY_ID: &str = "AKIASANDBOX";
pub const SECRET_ACCESS_KEY: &str = "sandbox-secret";

#[derive(Clone)]
pub(crate) struct Aws {
    accounts: BTreeMap<String, Account>,
    keys: BTreeMap<String, Key>,
}

#[derive(Clone, Default)]
struct Account {
    iam: Iam,
    regions: BTreeMap<String, Region>,
}

impl Default for Aws {
    fn default() -> Aws {
        let mut aws = Aws { accounts: BTreeMap::new(), keys: BTreeMap::new() };
        aws.open_account(ACCOUNT, ACCESS_KEY_ID, SECRET_ACCESS_KEY);
        aws
    }
}

impl Aws {
    /// A copy of this state that accepts the keys of `present`, because logins are never stale.
    pub fn with_logins_of(&self, present: &Aws) -> Aws {
        Aws { keys: present.keys.clone(), ..self.clone() }
    }

    pub fn answer(&mut self, request: &Request, options: &Options) -> Reply {
        match (request.method.as_str(), request.path.as_str()) {
            ("POST", "" | "/") => {}
            ("POST", "/accounts") => {
                let account = format!("{:012}", Uuid::new_v4().as_u128() % 10u128.pow(12));
                return Reply::ok(self.open_account(&account, &new_id("AKIA"), &new_hex_id()));
            }
            _ => return Reply::no_such_path(),
        }
        let form = Form::new(&request.body);
        let Some(api) = Api::of_version(form.text("Version")) else {
            return Api::Ec2.refuse(Refusal::new(400, "NoSuchVersion", "The requested version does not exist"));
        };
        match self.act(api, request, &form, options) {
            Ok(result) => api.reply(request.action(), result),
            Err(refusal) => api.refuse(refusal),
        }
    }

    fn act(&mut self, api: Api, request: &Request, form: &Form, options: &Options) -> Outcome {
        let signature = Signature::read(api, request)?;
        let key = signature.verify(&self.keys)?.clone();
        let call = Call { api, action: request.action(), form, region: signature.region, key, options };
        let account = self.accounts.entry(call.key.account.clone()).or_default();
        policy::authorize(&call, account.iam.policies_of(&call.key.holder))?;
        match api {
            Api::Ec2 => account.regions.entry(call.region.into()).or_insert_with(|| Region::new(&call)).act(&call),
            Api::Iam => account.iam.act(&call, &mut self.keys),
            Api::Sts => self.sts(&call),
        }
    }

    fn open_account(&mut self, account: &str, key_id: &str, secret: &str) -> Value {
        self.accounts.insert(account.into(), Account { iam: Iam::with_admin("admin"), regions: BTreeMap::new() });
        let key = Key { secret: secret.into(), account: account.into(), holder: Holder::User("admin".into()) };
        self.keys.insert(key_id.into(), key);
        json!({"account": account, "access_key_id": key_id, "secret_access_key": secret})
    }
}
