//! AWS in memory: the parts of EC2, IAM, STS, ELB and EFS that hold a cluster's network, rules, roles and storage.
//!
//! | It starts with | |
//! |---|---|
//! | an account | `123456789012` |
//! | its user `admin` | the key `AKIASANDBOX`, with the secret `sandbox-secret` |
//! | in every region | a default VPC with a main route table, a default group and three subnets |
//! | | default DHCP options, an IPAM pool, and the prefix lists of S3 and DynamoDB |
//!
//! It follows AWS's API reference, and moto where that is silent. The services share one endpoint, so a request's path
//! or `Version` selects the service, and its signature selects the region. `POST /accounts` is an addition for tests:
//! it opens another account and answers with its admin's key.
//!
//! Nothing runs in the background. Whatever takes time is noted with its start, and each request first completes what
//! is due. The present [`Options`] say what is due, so a test can end a long delay by setting it to zero.

mod call;
mod ec2;
mod efs;
mod elb;
mod form;
mod iam;
mod keys;
mod lag;
mod options;
mod paging;
mod policy;
mod rights;
mod signature;
mod sts;
mod throttle;
mod wildcard;
mod wire;

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::endpoint::Endpoint;
use crate::json::{Fields, new_hex_id};
use crate::reply::Reply;
use crate::{Request, Service};
use call::Call;
use ec2::Region;
use efs::Efs;
pub(crate) use efs::action as efs_action;
use elb::Elb;
use form::Form;
use iam::Iam;
use keys::{Holder, Key, new_id};
pub use options::{Options, Throttle};
use signature::Signature;
use throttle::Buckets;
use wire::{Api, Outcome, Refusal};

pub const ACCOUNT: &str = "123456789012";
pub const ACCESS_KEY_ID: &str = "AKIASANDBOX";
pub const SECRET_ACCESS_KEY: &str = "sandbox-secret";
/// The one token that `AssumeRoleWithWebIdentity` accepts.
pub const WEB_IDENTITY_TOKEN: &str = "sandbox-web-token";
/// The IPv6 pool that every region has, and the block from which it allocates.
pub const IPAM_POOL_ID: &str = "ipam-pool-0123456789abcdef0";
pub const IPAM_POOL_CIDR: &str = "2001:db8:f000::/40";

#[derive(Clone)]
pub(crate) struct Aws {
    accounts: BTreeMap<String, Account>,
    keys: BTreeMap<String, Key>,
    buckets: Buckets,
}

#[derive(Clone, Default)]
struct Account {
    iam: Iam,
    regions: BTreeMap<String, Regional>,
}

/// One account's services in one region. Load balancers and mount targets have their interfaces in EC2.
#[derive(Clone)]
struct Regional {
    ec2: Region,
    elb: Elb,
    efs: Efs,
}

/// Tells apart the services that share the endpoint.
pub(crate) fn service_of(path: &str, body: &Value) -> Service {
    match Api::of_version(body.text("Version")) {
        _ if path.starts_with(efs::ROOT) => Service::Efs,
        Some(Api::ClassicElb | Api::Elb) => Service::Elb,
        _ => Service::Aws,
    }
}

impl Default for Aws {
    fn default() -> Aws {
        let mut aws = Aws { accounts: BTreeMap::new(), keys: BTreeMap::new(), buckets: Buckets::default() };
        aws.open_account(ACCOUNT, ACCESS_KEY_ID, SECRET_ACCESS_KEY);
        aws
    }
}

impl Aws {
    /// A copy of this state that accepts the keys of `present`, because logins are never stale.
    pub fn with_logins_of(&self, present: &Aws) -> Aws {
        Aws { keys: present.keys.clone(), ..self.clone() }
    }

    pub fn answer(&mut self, request: &Request, options: &mut Options, endpoint: Endpoint) -> Reply {
        let (api, form) = match (request.method.as_str(), request.path.as_str()) {
            _ if request.service == Service::Efs => (Some(Api::Efs), Form::of_query(&request.query)),
            ("POST", "" | "/") => (Api::of_version(request.body.text("Version")), Form::new(&request.body)),
            ("POST", "/accounts") => {
                let account = format!("{:012}", Uuid::new_v4().as_u128() % 10u128.pow(12));
                return Reply::ok(self.open_account(&account, &new_id("AKIA"), &new_hex_id()));
            }
            _ => return Reply::no_such_path(),
        };
        let Some(api) = api else {
            return Api::Ec2.refuse(Refusal::new(400, "NoSuchVersion", "The requested version does not exist"));
        };
        match self.act(api, request, &form, options, endpoint) {
            Ok(result) => api.reply(request.action(), result),
            Err(refusal) => api.refuse(refusal),
        }
    }

    fn act(&mut self, api: Api, request: &Request, form: &Form, options: &mut Options, endpoint: Endpoint) -> Outcome {
        let action = request.action();
        if api == Api::Sts && action == "AssumeRoleWithWebIdentity" {
            // It is not signed: the token takes the place of a key.
            return self.assume_role_with_web_identity(form);
        }
        let signature = Signature::read(api, request)?;
        let call = Call {
            api,
            action,
            request,
            form,
            region: signature.region,
            key: signature.verify(&self.keys)?.clone(),
            is_back_door: endpoint == Endpoint::BackDoor,
            failing_nat_gateways: Cell::new(options.failing_nat_gateways),
            options,
        };
        self.buckets.take_token(&call)?;
        let account = self.accounts.entry(call.key.account.clone()).or_default();
        rights::authorize(&call, &account.iam)?;
        let outcome = match api {
            Api::Iam => account.iam.act(&call, &mut self.keys),
            Api::Sts => self.sts(&call),
            _ => account.regions.entry(call.region.into()).or_insert_with(|| Regional::new(&call)).act(&call),
        };
        options.failing_nat_gateways = call.failing_nat_gateways.get();
        outcome
    }

    fn open_account(&mut self, account: &str, key_id: &str, secret: &str) -> Value {
        self.accounts.insert(account.into(), Account { iam: Iam::with_admin("admin"), regions: BTreeMap::new() });
        let key = Key { secret: secret.into(), account: account.into(), holder: Holder::User("admin".into()) };
        self.keys.insert(key_id.into(), key);
        json!({"account": account, "access_key_id": key_id, "secret_access_key": secret})
    }
}

impl Regional {
    fn new(call: &Call) -> Regional {
        Regional { ec2: Region::new(call), elb: Elb::default(), efs: Efs::default() }
    }

    fn act(&mut self, call: &Call) -> Outcome {
        self.settle(call);
        let outcome = match call.api {
            Api::ClassicElb | Api::Elb => self.elb.act(call, &mut self.ec2),
            Api::Efs => self.efs.act(call, &mut self.ec2),
            _ => self.ec2.act(call),
        };
        // What takes no time ends now, so that a delay which is set later does not hold it up.
        self.settle(call);
        outcome
    }

    fn settle(&mut self, call: &Call) {
        self.efs.settle(call.options, &mut self.ec2);
        self.ec2.settle(call);
    }
}
